/* mmap and its kin. They record the mappings, tell the unwinder what has gone, and note whose
 * memory is whose. A call that fails changes nothing. */

#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/mappings/allocator_ranges.h"
#include "preload/mappings/pages.h"
#include "preload/mappings/ranges.h"
#include "preload/mappings/readings.h"
#include "preload/mappings/stack_usage.h"
#include "preload/mappings/table.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/maps.h"
#include "preload/os/raw_calls.h"
#include "preload/os/readable.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/ignore_fn.h"
#include "preload/store/plan.h"

NEXT_FUNCTION(mmap);
NEXT_FUNCTION(munmap);
NEXT_FUNCTION(mremap);
NEXT_FUNCTION(madvise);
NEXT_FUNCTION(shmat);
NEXT_FUNCTION(shmdt);

/* What a call did. Either range may be empty. */
struct change {
    struct address_range gone;
    uint64_t ticket; /* From before the call. */
    struct mapping added;
};

static struct address_range whole_pages(const void *start, size_t size)
{
    if (!page_size)
        kernel_start();
    return (struct address_range){(uintptr_t)start, (uintptr_t)start + round_up(size, page_size)};
}

/* Under --pages-as-heap. An allocator maps its memory from inside the malloc hook, and that too is
 * to be recorded. */
static void book_as_heap(const struct change *change, hook_frame frame)
{
    bool is_nested = thread_state_hook_under_way();
    struct thread_state *self = !is_nested                         ? hook_enter(frame, TO_RELEASE)
                                : owner_state() == OWNER_RECORDING ? thread_state_current()
                                                                   : NULL;
    if (!self)
        return;
    if (change->gone.end)
        pages_unmapped(self, change->gone, change->ticket);
    if (change->added.range.end)
        pages_mapped(self, change->added.range, frame);
    else
        pages_settle(self);
    if (!is_nested)
        hook_leave(self);
}

/* An allocator also maps memory outside our hooks: as it starts, and on threads of its own. */
static bool is_for_the_heap(uintptr_t caller)
{
    if (thread_state_hook_under_way() || allocator_ranges_is_caller(caller))
        return true;
    const struct link_map *module =
        owner_state() == OWNER_UNSTARTED || allocator_is_glibc() ? NULL : allocator_module();
    return module && module->l_name[0] && module == module_at((void *)caller);
}

/* False if it is to go unrecorded. */
static bool add_with_stack(struct mapping mapping, hook_frame frame)
{
    struct thread_state *self = hook_enter(frame, TO_ALLOCATE);
    if (!self)
        return false;
    if (plan->options.pages_as_heap) { /* This call has only just started the recording. */
        pages_mapped(self, mapping.range, frame);
        hook_leave(self);
        return true;
    }
    mapping.origin.node = unwind(&self->unwinder, frame);
    mapping.origin.thread = ranges_thread(rec_stamp_thread(self->thread_stamp));
    bool is_wanted = !plan->options.ignore_fns.count || !ignore_fn_covers(mapping.origin.node);
    if (is_wanted) {
        readings_before_mapping();
        mappings_add(self, mapping);
        FEATURES_ANNOUNCE(mapping_made, (self, frame));
        if (!file_policy_is_settled())
            file_policy_review(owner_time_ns());
    }
    hook_leave(self);
    return is_wanted;
}

/* A library's constructor may map memory before anything has been allocated. The program's own code
 * runs that early only if it is an allocator, which must not be entered again as massline starts.
 */
static bool is_too_early(uintptr_t caller)
{
    if (owner_state() != OWNER_UNSTARTED || allocator_is_bootstrapping())
        return false;
    const struct link_map *module = module_at((void *)caller);
    return !environ || !module || !module->l_name[0];
}

static void book_beside_heap(const struct change *change, hook_frame frame)
{
    struct mapping mapping = change->added;
    if (change->gone.end)
        mappings_remove(NULL, change->gone, change->ticket);
    if (!mapping.range.end)
        return;
    if (is_for_the_heap(frame[1]))
        mapping.origin.kind = REC_RANGE_ALLOCATORS;
    if (mapping.origin.kind == REC_RANGE_ALLOCATORS || is_too_early(frame[1]))
        mappings_add(NULL, mapping);
    else if (!add_with_stack(mapping, frame))
        mappings_remove(NULL, mapping.range, mappings_ticket());
}

static bool are_the_heap(void)
{
    return owner_state() != OWNER_UNSTARTED && owner_state() != OWNER_PASSIVE &&
           plan->options.pages_as_heap;
}

/* What is mapped under the lock is libunwind's, and so massline's own. */
static void book(struct change change, hook_frame frame)
{
    int saved_errno = errno;
    if (owner_state() == OWNER_PASSIVE || lock_is_held())
        return;
    if (!are_the_heap())
        book_beside_heap(&change, frame);
    else if (!allocator_is_bootstrapping())
        book_as_heap(&change, frame);
    errno = saved_errno;
}

/* Comes before a call that may take the range away. */
static struct change expect_release(struct address_range range, hook_frame frame)
{
    if (are_the_heap())
        book((struct change){0}, frame);
    else if (!thread_state_hook_under_way())
        readings_before_release(range.end - range.start);
    return (struct change){range, .ticket = mappings_ticket()};
}

static struct mapping mapping_of(struct address_range range, enum rec_range_kind kind,
                                 bool is_writable)
{
    return (struct mapping){range, {{0, REC_THREAD_OTHERS, kind}}, .is_writable = is_writable};
}

/* An attach patches libc's entries, so libc's own calls arrive too, which a preload never sees.
 * They are only passed on: libc makes them with its locks held, and in threads that have half
 * ended. */
static bool is_libcs_own(hook_frame frame)
{
    return loader_has_attached_us() &&
           (range_holds(own_code, frame[1]) || module_at((void *)frame[1]) == module_of_libc());
}

/* Portable allocators get anonymous memory from /dev/zero. */
static bool is_zero_device(int file)
{
    struct stat status;
    return system_call(SYS_fstat, file, &status) == 0 && S_ISCHR(status.st_mode) &&
           status.st_rdev == makedev(1, 5);
}

/* A file that is only read is no means of sharing, whichever flag it has. */
static enum rec_range_kind kind_of(int protection, int flags, int file)
{
    if (flags & MAP_SHARED)
        return protection & PROT_WRITE || flags & MAP_ANONYMOUS ? REC_RANGE_SHARED : REC_RANGE_FILE;
    bool may_be_written = protection & PROT_WRITE || protection == PROT_NONE;
    return flags & MAP_ANONYMOUS || (may_be_written && is_zero_device(file)) ? REC_RANGE_PRIVATE
                                                                             : REC_RANGE_FILE;
}

/* The next definition may be another library's, which ends in `syscall`. That is the same call. */
static _Thread_local volatile bool is_passing_on;

#define PASS_ON(call)                                                                              \
    __extension__({                                                                                \
        bool was_passing_on = is_passing_on;                                                       \
        is_passing_on = true;                                                                      \
        __auto_type passed_result = (call);                                                        \
        is_passing_on = was_passing_on;                                                            \
        passed_result;                                                                             \
    })

static void before_mmap(void *hint, size_t size, int flags, hook_frame frame)
{
    if (flags & MAP_FIXED)
        expect_release(whole_pages(hint, size), frame);
}

static void after_mmap(struct address_range range, int protection, int flags, int file,
                       hook_frame frame)
{
    enum rec_range_kind kind = kind_of(protection, flags, file);
    book((struct change){.added = mapping_of(range, kind, protection & PROT_WRITE)}, frame);
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset)
{
    if (is_libcs_own(HOOK_FRAME))
        return NEXT(mmap)(hint, size, protection, flags, file, offset);
    before_mmap(hint, size, flags, HOOK_FRAME);
    void *start = PASS_ON(NEXT(mmap)(hint, size, protection, flags, file, offset));
    if (start == MAP_FAILED)
        return start;
    allocator_ranges_mapped(whole_pages(start, size), HOOK_FRAME[1]);
    after_mmap(whole_pages(start, size), protection, flags, file, HOOK_FRAME);
    return start;
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

static struct change before_munmap(void *start, size_t size, hook_frame frame)
{
    struct change change = expect_release(whole_pages(start, size), frame);
    if (change.gone.start % page_size == 0 && change.gone.start < change.gone.end)
        allocator_ranges_unmapped(change.gone);
    return change;
}

static void after_munmap(struct change change, hook_frame frame)
{
    if (owner_state() != OWNER_UNSTARTED)
        readable_forget(change.gone);
    book(change, frame);
}

EXPORT int munmap(void *start, size_t size)
{
    if (is_libcs_own(HOOK_FRAME))
        return NEXT(munmap)(start, size);
    struct change change = before_munmap(start, size, HOOK_FRAME);
    int result = PASS_ON(NEXT(munmap)(start, size));
    if (result == 0)
        after_munmap(change, HOOK_FRAME);
    return result;
}

/* What is to be added has its kind, but no place yet. */
static struct change before_mremap(void *old, size_t old_size, size_t size, int flags,
                                   hook_frame frame)
{
    struct change change = {whole_pages(old, old_size), .ticket = mappings_ticket()};
    if (size < old_size || are_the_heap())
        expect_release(change.gone, frame);
    struct mapping known = change.ticket ? mappings_up_to((uintptr_t)old) : (struct mapping){0};
    if (flags & MREMAP_DONTUNMAP)
        change.gone = (struct address_range){0};
    change.added = range_holds(known.range, (uintptr_t)old)
                       ? mapping_of((struct address_range){0}, known.origin.kind, known.is_writable)
                       : mapping_of((struct address_range){0}, REC_RANGE_PRIVATE, true);
    return change;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    if (is_libcs_own(HOOK_FRAME))
        return NEXT(mremap)(old, old_size, size, flags, wanted);
    struct change change = before_mremap(old, old_size, size, flags, HOOK_FRAME);
    void *start = PASS_ON(NEXT(mremap)(old, old_size, size, flags, wanted));
    if (start == MAP_FAILED)
        return start;
    change.added.range = whole_pages(start, size);
    allocator_ranges_unmapped(change.gone);
    allocator_ranges_mapped(change.added.range, HOOK_FRAME[1]);
    book(change, HOOK_FRAME);
    return start;
}

static void before_madvise(size_t size, int advice, hook_frame frame)
{
    if ((advice == MADV_DONTNEED || advice == MADV_REMOVE) && !is_libcs_own(frame) &&
        !thread_state_hook_under_way())
        readings_before_release(size);
}

EXPORT int madvise(void *start, size_t size, int advice)
{
    before_madvise(size, advice, HOOK_FRAME);
    return NEXT(madvise)(start, size, advice);
}

/* An allocator that defines mmap passes the program's calls on in this way too. So the leak check
 * is not told that this memory is the allocator's, and it stays a root. */
long raw_call_mapping(long number, long a, long b, long c, long d, long e, long f)
{
    if (is_passing_on || is_libcs_own(HOOK_FRAME) ||
        (loader_has_attached_us() && !allocator_unpatched("mmap")))
        return raw_call_next(number, a, b, c, d, e, f);
    struct change change = {0};
    if (number == SYS_mmap)
        before_mmap((void *)a, (size_t)b, (int)d, HOOK_FRAME);
    else if (number == SYS_munmap)
        change = before_munmap((void *)a, (size_t)b, HOOK_FRAME);
    else if (number == SYS_mremap)
        change = before_mremap((void *)a, (size_t)b, (size_t)c, (int)d, HOOK_FRAME);
    else
        before_madvise((size_t)b, (int)c, HOOK_FRAME);
    long result = raw_call_next(number, a, b, c, d, e, f);
    if (result == -1)
        return result;
    if (number == SYS_mmap) {
        after_mmap(whole_pages((void *)result, (size_t)b), (int)c, (int)d, (int)e, HOOK_FRAME);
    } else if (number == SYS_munmap) {
        after_munmap(change, HOOK_FRAME);
    } else if (number == SYS_mremap) {
        change.added.range = whole_pages((void *)result, (size_t)c);
        allocator_ranges_unmapped(change.gone);
        book(change, HOOK_FRAME);
    }
    return result;
}

/* A segment's size is no argument of either call. */
EXPORT void *shmat(int segment, const void *hint, int flags)
{
    void *start = NEXT(shmat)(segment, hint, flags);
    if (start != (void *)-1 && owner_state() != OWNER_PASSIVE)
        book((struct change){.added = mapping_of(maps_find((uintptr_t)start).range,
                                                 REC_RANGE_SHARED, !(flags & SHM_RDONLY))},
             HOOK_FRAME);
    return start;
}

EXPORT int shmdt(const void *start)
{
    struct mapping known =
        mappings_ticket() ? mappings_up_to((uintptr_t)start) : (struct mapping){0};
    if (known.range.start != (uintptr_t)start)
        return NEXT(shmdt)(start);
    struct change change = expect_release(known.range, HOOK_FRAME);
    int result = NEXT(shmdt)(start);
    if (result == 0)
        book(change, HOOK_FRAME);
    return result;
}

static void *real_sbrk, *real_brk;

static void finish_break(uintptr_t before, uint64_t ticket, hook_frame frame)
{
    uintptr_t now = allocator_break();
    if (before == now || !before)
        return;
    allocator_ranges_break_moved(before, now, frame[1]);
    if (are_the_heap())
        pages_break_moved(frame);
    else if (now < before)
        book((struct change){{now, before}, .ticket = ticket}, frame);
    else
        book((struct change){.added = mapping_of((struct address_range){before, now},
                                                 REC_RANGE_PRIVATE, true)},
             frame);
}

static void *hook_sbrk(intptr_t change)
{
    if (is_libcs_own(HOOK_FRAME))
        return ((__typeof__(sbrk) *)real_sbrk)(change);
    if (change < 0 && !thread_state_hook_under_way())
        readings_before_release(-(uint64_t)change);
    uint64_t ticket = mappings_ticket();
    void *old = ((__typeof__(sbrk) *)real_sbrk)(change);
    if (change && old != (void *)-1)
        finish_break((uintptr_t)old, ticket, HOOK_FRAME);
    return old;
}

static int hook_brk(void *end)
{
    if (is_libcs_own(HOOK_FRAME))
        return ((__typeof__(brk) *)real_brk)(end);
    uintptr_t before = allocator_break();
    if ((uintptr_t)end < before && !thread_state_hook_under_way())
        readings_before_release(before - (uintptr_t)end);
    uint64_t ticket = mappings_ticket();
    int result = ((__typeof__(brk) *)real_brk)(end);
    finish_break(before, ticket, HOOK_FRAME);
    return result;
}

/* In a library that was attached, the exported names mean libc's functions. */
#define OWN_NAME(name)                                                                             \
    INTERNAL __typeof__(name) own_##name __attribute__((alias(#name), nothrow, leaf))
OWN_NAME(mmap);
OWN_NAME(munmap);
OWN_NAME(mremap);
OWN_NAME(madvise);
OWN_NAME(shmat);
OWN_NAME(shmdt);

/* An attach patches all of these in libc, or none. */
static void *const *route(const char *name)
{
    static const struct rebinding calls[] = {
        {"mmap", (void *)own_mmap, &next_mmap.address},
        {"munmap", (void *)own_munmap, &next_munmap.address},
        {"mremap", (void *)own_mremap, &next_mremap.address},
        {"madvise", (void *)own_madvise, &next_madvise.address},
        {"shmat", (void *)own_shmat, &next_shmat.address},
        {"shmdt", (void *)own_shmdt, &next_shmdt.address},
        {"sbrk", (void *)hook_sbrk, &real_sbrk},
        {"brk", (void *)hook_brk, &real_brk},
        {0}};
    const struct rebinding *call = calls;
    while (call->name && strcmp(call->name, name) != 0)
        call++;
    if (!call->name)
        return NULL;
    *call->original = allocator_unpatched(name);
    return &call->replacement;
}

static void begin_following(void)
{
    owner_header()->mappings.are_followed =
        !plan->options.pages_as_heap && (!loader_has_attached_us() || allocator_unpatched("mmap"));
}

static void start_mappings(void)
{
    static const struct rebinding calls[] = {{"sbrk", (void *)hook_sbrk, &real_sbrk},
                                             {"__sbrk", (void *)hook_sbrk, &real_sbrk},
                                             {"brk", (void *)hook_brk, &real_brk},
                                             {0}};

    begin_following();
    if (plan->options.pages_as_heap) {
        mappings_remove(NULL, (struct address_range){0, UINTPTR_MAX}, mappings_ticket());
    }
    mappings_inherit();
    if (!loader_has_attached_us())
        bindings_rebind(module_of_libc(), calls);
}

static void after_fork(void)
{
    stack_usage_after_fork();
    ranges_after_fork();
    readings_after_fork();
    begin_following();
}

static void at_epoch(void)
{
    if (plan->options.stacks)
        stack_usage_measure();
    readings_at_epoch();
}

static void before_large_release(uintptr_t address, uint64_t size)
{
    readings_before_release(size);
    ranges_remove_block(address);
}

const struct feature mappings_feature = {.start = start_mappings,
                                         .ready = pages_catch_up,
                                         .forked = after_fork,
                                         .inherit = mappings_inherit,
                                         .epoch = at_epoch,
                                         .ending = pages_catch_up,
                                         .before_release = pages_before_release,
                                         .after_allocator = pages_after_allocator,
                                         .last_look = readings_last_chance,
                                         .large_block_begins = ranges_add_block,
                                         .large_block_ends = before_large_release,
                                         .route = route,
                                         .describe = allocator_ranges_describe};
