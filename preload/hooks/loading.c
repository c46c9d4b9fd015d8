/* Calls that have to do with loading libraries. */
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/loader/symbols.h"
#include "preload/patch/linked.h"
#include "preload/process/bypass.h"
#include "preload/process/start.h"
#include "preload/python/interpreter.h"
#include "preload/store/owner.h"

NEXT_FUNCTION(pipe2);
NEXT_FUNCTION(dlclose);
NEXT_FUNCTION(dladdr1);

/* libunwind would keep a pipe on the first two free descriptors, for checks that we do for it. */
EXPORT int pipe2(int ends[2], int flags)
{
    if (!allocator_is_bootstrapping())
        return NEXT(pipe2)(ends, flags);
    errno = EMFILE;
    return -1;
}

EXPORT int dlclose(void *handle)
{
    if (start_catch_up(HOOK_FRAME[1]))
        bypass_check_deep_binding();
    int result = NEXT(dlclose)(handle);
    python_forget_if_unloaded();
    return result;
}

/* Programs ask where malloc lies to learn which allocator they have, or where libc is. So a hook is
 * described as the function that it stands for. */
EXPORT int dladdr1(const void *address, Dl_info *info, void **extra, int flags)
{
    int is_found = NEXT(dladdr1)(address, info, extra, flags);
    struct rebound_function function =
        is_found ? bindings_find_rebound(address) : (struct rebound_function){0};
    if (is_found && range_holds(own_code, (uintptr_t)address) && info->dli_saddr == address)
        function = (struct rebound_function){
            symbols_first_definer(module_of_massline()->l_next, info->dli_sname), info->dli_sname,
            address};
    Elf64_Sym *symbol = function.module ? symbols_find(function.module, function.name) : NULL;
    if (!symbol || !NEXT(dladdr1)(function.module->l_ld, info, extra, flags))
        return is_found;
    info->dli_sname = function.name;
    info->dli_saddr = (void *)function.start;
    if (flags == RTLD_DL_SYMENT)
        *extra = symbol;
    return is_found;
}

EXPORT int dladdr(const void *address, Dl_info *info)
{
    return dladdr1(address, info, NULL, 0);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __gmon_start__(void);

/* Each library calls this, if anything defines it, before its constructors run. Those may call an
 * allocator inside the program or the library, and any later moment is too late to patch that. */
EXPORT void __gmon_start__(void)
{
    if (loader_has_attached_us())
        return;
    int saved_errno = errno;
    if (owner_state() == OWNER_UNSTARTED && linked_allocator_is_exported())
        start_catch_up(0);
    const struct link_map *library = module_at(__builtin_return_address(0));
    if (owner_state() != OWNER_PASSIVE && library && library_may_hold_allocator(library) &&
        start_catch_up(0))
        library_allocator_patch(library);
    errno = saved_errno;
}
/* NOLINTEND(bugprone-reserved-identifier) */
