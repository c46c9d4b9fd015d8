#include "preload/store/relatives.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/keep_policy.h"
#include "common/populate.h"
#include "common/recording_place.h"
#include "include/small_heaps.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/extent.h"
#include "preload/store/plan.h"

/* Negative if the process has no recording within reach. */
static long open_recording(int64_t pid)
{
    char name[RECORDING_NAME_SIZE], magic[sizeof REC_MAGIC] = "";
    long folder = system_call(SYS_openat, AT_FDCWD, plan->recording_dir, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return folder;
    long other = system_call(SYS_openat, folder, recording_name(name, plan->id, pid, 0),
                             O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    system_call(SYS_close, folder);
    if (other < 0)
        return other;
    system_call(SYS_pread64, other, magic, sizeof magic, 0);
    if (memcmp(magic, REC_MAGIC, sizeof magic) == 0)
        return other;
    system_call(SYS_close, other);
    return -1;
}

static void *map_part(long file, size_t size, uint64_t offset)
{
    long start = system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return start < 0 ? NULL : (void *)start;
}

static struct rec_header *map_header(int64_t pid)
{
    long other = open_recording(pid);
    if (other < 0)
        return NULL;
    struct rec_header *header = map_part(other, REC_HEADER_SIZE, 0);
    system_call(SYS_close, other);
    return header;
}

static void unmap_header(struct rec_header *header)
{
    system_call(SYS_munmap, header, REC_HEADER_SIZE);
}

void relatives_count_lost(int change)
{
    /* After chroot or setuid, or in a sandbox, only what is mapped already is within reach. */
    struct rec_header *first = map_header(plan->root_pid);
    struct rec_header *header = first ? first : file_nearest_header();
    if (header)
        header->lost_children += (uint64_t)change;
    if (first)
        unmap_header(first);
}

void relatives_note_death(int pid, int signal_number, uint64_t peak_rss)
{
    struct rec_header *header = map_header(pid);
    if (!header)
        return;
    if (!rec_has_ended(header) && header->exec == REC_NO_EXEC) {
        /* The child may have had a clock of its own. */
        uint64_t now = kernel_time_ns();
        header->reaped.time_ns =
            now > header->start_ns ? now - header->start_ns : header->busy_at_ns;
        header->reaped_peak_rss = peak_rss;
        header->reaped.status = signal_number;
        header->reaped.how = REC_SIGNALLED;
    }
    unmap_header(header);
}

static struct small_heaps *small_heaps; /* A forked child keeps its parent's mapping. */
static struct small_heap *_Atomic own_slot;
static _Atomic bool has_sought_slot;

static struct small_heaps *map_small_heaps(void)
{
    long first = open_recording(plan->root_pid);
    if (first < 0)
        return NULL;
    uint64_t handover = 0, chunks = 0;
    system_call(SYS_pread64, first, &handover, sizeof handover,
                offsetof(struct rec_header, handover_offset));
    system_call(SYS_pread64, first, &chunks, sizeof chunks,
                offsetof(struct rec_header, chunks_offset));
    uint64_t offset = small_heaps_offset(handover, chunks);
    struct small_heaps *table = offset ? map_part(first, sizeof *table, offset) : NULL;
    system_call(SYS_close, first);
    if (!table)
        return NULL;
    system_call(SYS_madvise, table, sizeof *table, MADV_RANDOM);
    if (populate_for_writing(table, sizeof table->used) != 0) {
        system_call(SYS_munmap, table, sizeof *table);
        return NULL;
    }
    memory_adopt((struct address_range){(uintptr_t)table, (uintptr_t)(table + 1)});
    return table;
}

static struct small_heap *take_slot(const struct rec_header *header)
{
    small_heaps = small_heaps ? small_heaps : map_small_heaps();
    if (!small_heaps)
        return NULL;
    for (uint32_t i = 0; i < SMALL_HEAP_SLOTS; i++) {
        struct small_heap *slot = &small_heaps->slots[i];
        if (i >= small_heaps->used && (uintptr_t)slot % page_size == 0 &&
            populate_for_writing(slot, sizeof *slot) != 0)
            break;
        if (slot->pid || !atomic_compare_exchange_strong(&slot->pid, &(int32_t){0}, header->pid))
            continue;
        for (uint32_t used = small_heaps->used; used <= i;)
            if (atomic_compare_exchange_weak(&small_heaps->used, &used, i + 1))
                break;
        slot->parent_pid = header->parent_pid;
        slot->end_ns = slot->time_bytes = 0;
        slot->bytes = slot->peak_bytes = 0;
        slot->start_ns = header->start_ns;
        return slot;
    }
    small_heaps->has_overflowed = true;
    return NULL;
}

/* The monitor takes a process in another namespace to have gone, and empties its slot. */
static struct small_heap *slot_if_still_own(void)
{
    struct small_heap *slot = own_slot;
    const struct rec_header *header = owner_header();
    return slot && slot->pid == header->pid && slot->start_ns == header->start_ns ? slot : NULL;
}

static void raise_to(_Atomic int64_t *figure, int64_t bytes)
{
    for (int64_t known = *figure; known < bytes;)
        if (atomic_compare_exchange_weak(figure, &known, bytes))
            break;
}

/* A zombie has no executable. */
static bool is_alive(int32_t pid)
{
    char path[40];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/proc/");
    bounded_add_integer(&text, pid);
    bounded_add(&text, "/exe");
    long outcome = system_call(SYS_faccessat, AT_FDCWD, path, F_OK);
    return outcome == 0 || outcome == -EACCES;
}

/* What the slot's process held at that time for certain, if it was alive. */
static int64_t held_at(const struct small_heap *slot, uint64_t time_ns)
{
    int64_t bytes =
        slot->start_ns ? slot->bytes - slot->held_back_bytes - SMALL_HEAP_STEP_BYTES : 0;
    return bytes > 0 && slot->shown_ns <= time_ns ? bytes : 0;
}

/* With no monitor, the processes add their heaps up themselves. One that was killed has left its
 * slot full, and finding those is dear, so it is done only for a clearly higher total. */
static void add_up_small_heaps(uint64_t time_ns)
{
    enum { NEW_HEIGHT_FRACTION = 32 };
    int64_t bytes = 0, known = small_heaps->certain_bytes;
    uint32_t used = small_heaps->used;
    struct small_heap *end =
        small_heaps->slots + (used < SMALL_HEAP_SLOTS ? used : SMALL_HEAP_SLOTS);
    for (const struct small_heap *slot = small_heaps->slots; slot < end; slot++)
        bytes += held_at(slot, time_ns);
    if (bytes <= known + known / NEW_HEIGHT_FRACTION)
        return;
    bytes = 0;
    for (struct small_heap *slot = small_heaps->slots; slot < end; slot++) {
        int32_t pid = slot->pid;
        int64_t held = held_at(slot, time_ns);
        if (held > 0 && is_alive(pid))
            bytes += held;
        else if (held > 0 && slot->pid == pid)
            slot->shown_ns = UINT64_MAX;
    }
    raise_to(&small_heaps->certain_bytes, bytes);
}

void relatives_show_small_heap(uint64_t time_ns)
{
    const struct rec_header *header = owner_header();
    int64_t peak_bytes = keep_policy_added_bytes(header);
    if (peak_bytes >= SMALL_HEAP_STEP_BYTES && !has_sought_slot &&
        !atomic_exchange(&has_sought_slot, true)) {
        lock_take();
        own_slot = take_slot(header);
        lock_release();
    }
    struct small_heap *slot = slot_if_still_own();
    if (!slot)
        return;
    bool has_risen = peak_bytes > slot->peak_bytes;
    slot->held_back_bytes = (int64_t)header->peak_shortfall_bytes;
    slot->shown_ns = header->start_ns + time_ns;
    atomic_store_explicit(&slot->peak_bytes, peak_bytes, memory_order_relaxed);
    atomic_store_explicit(&slot->time_bytes, header->time_bytes, memory_order_relaxed);
    atomic_store_explicit(&slot->bytes, header->live_bytes + header->released_inheritance,
                          memory_order_release);
    if (has_risen && !plan->launcher_pid)
        add_up_small_heaps(kernel_time_ns());
}

void relatives_end_small_heap(bool has_ended)
{
    struct small_heap *slot = slot_if_still_own();
    if (!slot)
        return;
    slot->peak_bytes = keep_policy_added_bytes(owner_header());
    slot->end_ns = has_ended ? kernel_time_ns() : 0;
    if (plan->launcher_pid)
        return;
    raise_to(&small_heaps->most_bytes, small_heaps_most_bytes(small_heaps));
    add_up_small_heaps(kernel_time_ns());
    small_heap_release(slot);
    has_sought_slot = false; /* An exec may fail. */
}

void relatives_withdraw_small_heap(void)
{
    struct small_heap *slot = slot_if_still_own();
    if (slot)
        small_heap_release(slot);
}

void relatives_after_fork(void)
{
    own_slot = NULL;
    has_sought_slot = false;
}
