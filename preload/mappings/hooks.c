/* mmap and its kin: recorded under --pages-as-heap. They also tell the unwinder what has gone, and
 * note whose memory is whose. */

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/mappings/allocator_ranges.h"
#include "preload/mappings/pages.h"
#include "preload/mappings/stack_usage.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/readable.h"
#include "preload/process/feature.h"
#include "preload/process/guard.h"
#include "preload/store/plan.h"

NEXT_FUNCTION(mmap);
NEXT_FUNCTION(munmap);
NEXT_FUNCTION(mremap);

struct mapping_hook {
    struct thread_state *self;
    bool is_nested;
};

/* An allocator maps its memory from inside the malloc hook, and that too is to be recorded. */
static struct mapping_hook enter(hook_frame frame)
{
    if (!plan->options.pages_as_heap || allocator_is_bootstrapping())
        return (struct mapping_hook){0};
    if (!thread_state_hook_under_way())
        return (struct mapping_hook){hook_enter(frame, TO_RELEASE), false};
    bool is_safe = owner_state() == OWNER_RECORDING && !lock_is_held();
    return (struct mapping_hook){is_safe ? thread_state_current() : NULL, true};
}

static void leave(struct mapping_hook hook)
{
    if (hook.self && !hook.is_nested)
        hook_leave(hook.self);
}

static struct address_range whole_pages(void *start, size_t size)
{
    return (struct address_range){(uintptr_t)start, (uintptr_t)start + round_up(size, page_size)};
}

static void *finish_mapping(struct mapping_hook hook, void *start, size_t size, hook_frame frame)
{
    if (start != MAP_FAILED)
        allocator_ranges_mapped(whole_pages(start, size), frame[1]);
    if (hook.self && start != MAP_FAILED)
        pages_mapped(hook.self, whole_pages(start, size), frame);
    else if (hook.self)
        pages_settle(hook.self);
    leave(hook);
    return start;
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset)
{
    void *start = NEXT(mmap)(hint, size, protection, flags, file, offset);
    return finish_mapping(enter(HOOK_FRAME), start, size, HOOK_FRAME);
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
    struct mapping_hook hook = enter(HOOK_FRAME);
    if (hook.self)
        pages_unmapping(hook.self, whole_pages(start, size));
    allocator_ranges_unmapped(whole_pages(start, size));
    int result = NEXT(munmap)(start, size);
    if (result == 0 && owner_state() != OWNER_UNSTARTED)
        readable_forget(whole_pages(start, size));
    if (hook.self)
        pages_settle(hook.self);
    leave(hook);
    return result;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    struct mapping_hook hook = enter(HOOK_FRAME);
    allocator_ranges_unmapped(whole_pages(old, old_size));
    if (hook.self && !(flags & MREMAP_DONTUNMAP))
        pages_unmapping(hook.self, whole_pages(old, old_size));
    return finish_mapping(hook, NEXT(mremap)(old, old_size, size, flags, wanted), size, HOOK_FRAME);
}

static void *real_sbrk, *real_brk;

static void finish_break(uintptr_t before, hook_frame frame)
{
    if (before == allocator_break())
        return;
    allocator_ranges_break_moved(before, allocator_break(), frame[1]);
    struct mapping_hook hook = enter(frame);
    if (hook.self)
        pages_break_moved(hook.self, frame);
    leave(hook);
}

static void *hook_sbrk(intptr_t change)
{
    uintptr_t before = allocator_break();
    void *old = ((__typeof__(sbrk) *)real_sbrk)(change);
    finish_break(before, HOOK_FRAME);
    return old;
}

static int hook_brk(void *end)
{
    uintptr_t before = allocator_break();
    int result = ((__typeof__(brk) *)real_brk)(end);
    finish_break(before, HOOK_FRAME);
    return result;
}

static void start_mappings(void)
{
    static const struct rebinding calls[] = {{"sbrk", (void *)hook_sbrk, &real_sbrk},
                                             {"__sbrk", (void *)hook_sbrk, &real_sbrk},
                                             {"brk", (void *)hook_brk, &real_brk},
                                             {0}};

    if (!loader_has_attached_us())
        bindings_rebind(module_of_libc(), calls);
}

static void measure_stacks(void)
{
    if (plan->options.stacks)
        stack_usage_measure();
}

const struct feature mappings_feature = {.start = start_mappings,
                                         .ready = pages_catch_up,
                                         .forked = stack_usage_after_fork,
                                         .inherit = pages_inherit,
                                         .epoch = measure_stacks,
                                         .ending = pages_catch_up,
                                         .before_release = pages_before_release,
                                         .after_allocator = pages_after_allocator,
                                         .describe = allocator_ranges_describe};
