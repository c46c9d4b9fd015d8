/* mlockall. The kernel would lock massline's mappings too, fill the sparse ones, and refuse if all
 * that passes `ulimit -l`. So the program's own mappings are locked one by one instead. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/loader/next.h"
#include "preload/os/kernel.h"
#include "preload/os/maps.h"
#include "preload/os/memory.h"
#include "preload/process/file_policy.h"
#include "preload/process/start.h"

NEXT_FUNCTION(mlockall);

/* One pass over the program's mappings. The first only adds them up; the second locks them. */
struct pass {
    bool locks;
    int flags; /* mlock2's. */
    uint64_t programs_bytes;
};

static bool visit_programs_part(struct listed_mapping mapping, void *context)
{
    struct pass *pass = context;
    /* The kernel's own page of system calls, at the very top, is no mapping. */
    for (uintptr_t at = mapping.range.start; at < mapping.range.end && at <= INTPTR_MAX;) {
        struct address_range own = memory_next_own_range(at);
        uintptr_t end = own.start < mapping.range.end ? own.start : mapping.range.end;
        /* mlockall too passes over what cannot be filled. */
        if (end > at && pass->locks)
            system_call(SYS_mlock2, at, end - at, pass->flags);
        pass->programs_bytes += end > at ? end - at : 0;
        at = own.end;
    }
    return true;
}

static void unlock_own(void)
{
    for (struct address_range own = memory_next_own_range(0); own.end > own.start;
         own = memory_next_own_range(own.end))
        system_call(SYS_munlock, own.start, own.end - own.start);
}

/* Locking untouched address space meets the limit, and a privilege that lifts it, but fills
 * nothing.
 */
static bool may_lock(uint64_t bytes)
{
    if (bytes <= kernel_limit(RLIMIT_MEMLOCK))
        return system_call(SYS_mlock2, 0, 0, 0) == 0;
    long start = system_call(SYS_mmap, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    bool is_allowed = start >= 0 && system_call(SYS_mlock2, start, bytes, MLOCK_ONFAULT) == 0;
    if (start >= 0)
        system_call(SYS_munmap, start, bytes);
    return is_allowed;
}

static int lock_everything(int flags, bool would_fail_anyway)
{
    int result = NEXT(mlockall)(flags);
    struct own_memory own = memory_own();
    if (result == 0) {
        unlock_own();
    } else if (errno == ENOMEM && !would_fail_anyway) {
        struct rec_header *header = owner_header();
        header->unlockable_bytes = header->latest.address_space + (uint64_t)own.address_space;
    }
    return result;
}

EXPORT int mlockall(int flags)
{
    if (!start_catch_up(HOOK_FRAME[1]) || flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) ||
        !owner_is_caller())
        return NEXT(mlockall)(flags);
    if (!thread_state_hook_under_way())
        file_create_now(); /* A file mapped later would be locked. */
    memory_stay_unlocked();
    if (!(flags & MCL_CURRENT))
        return NEXT(mlockall)(flags);
    struct pass pass = {.flags = flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0};
    bool is_listed = maps_visit(visit_programs_part, &pass);
    if (!is_listed || !may_lock(pass.programs_bytes))
        return lock_everything(flags,
                               is_listed && pass.programs_bytes > kernel_limit(RLIMIT_MEMLOCK));
    /* Without MCL_FUTURE, the call ends an earlier one. */
    int result = flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : munlockall();
    pass.locks = true;
    if (result == 0)
        maps_visit(visit_programs_part, &pass);
    return result;
}
