#include "preload/store/store.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "include/small_heaps.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/extent.h"
#include "preload/store/file.h"
#include "preload/store/plan.h"

enum {
    LARGEST_CHUNK = 64 << 10,
    LARGEST_LOG_CHUNK = 16 << 10, /* Each thread keeps one resident. */
    SMALLEST_BACKING_STEP = 32 << 10,
    RESERVED_BYTES = 32 << 10, /* Kept back, for the stack of a request that fails. */
    FEWEST_EPOCHS = 4096,
    ROOMY_FILE_LIMIT = 1 << 20,
};

struct extent extent;

static char *windows[MAX_WINDOWS];
static struct stream places, threads; /* Under the lock. */

void *store_at(uint64_t offset)
{
    return windows[offset >> WINDOW_SHIFT] + (offset & (WINDOW_SIZE - 1));
}

static bool map_window(void)
{
    long start = file_exists() ? file_map_next_window() : (long)memory_map_sparse(WINDOW_SIZE, 0);
    if (start <= 0)
        return false;
    windows[extent.mapped >> WINDOW_SHIFT] = (char *)start;
    extent.mapped += WINDOW_SIZE;
    return true;
}

/* Finds pages and disk blocks up to `end` now, where a failure is an error and no SIGBUS. */
static enum rec_stop back_up_to(uint64_t end)
{
    while (extent.backed < end) {
        if (end > extent.capacity)
            return REC_FILE_LIMIT;
        if (extent.backed == extent.mapped && !map_window())
            return REC_NO_MEMORY;
        uint64_t step = SMALLEST_BACKING_STEP + (extent.backed - extent.own_start) / 4;
        uint64_t goal = round_up(extent.backed + step, page_size);
        goal = goal < extent.mapped ? goal : extent.mapped;
        goal = goal < extent.capacity ? goal : extent.capacity;
        enum rec_stop cause = file_exists() ? file_back(extent.backed, goal) : REC_NOT_STOPPED;
        if (cause != REC_NOT_STOPPED)
            return cause;
        int64_t size = (int64_t)(goal - extent.backed);
        memory_account(file_exists() ? 0 : size, file_exists() ? size : 0);
        extent.backed = goal;
    }
    return REC_NOT_STOPPED;
}

static bool add_inheritable_chunk(uint64_t offset)
{
    struct inheritable_chunk *inheritable_chunk = memory_take(sizeof *inheritable_chunk);
    if (!inheritable_chunk)
        return false;
    *inheritable_chunk = (struct inheritable_chunk){extent.inheritable_chunks, offset};
    keep_order(); /* A fork may copy memory at any instant. */
    extent.inheritable_chunks = inheritable_chunk;
    return true;
}

static bool claim_chunk(struct stream *stream, enum rec_chunk_kind kind, uint32_t size)
{
    uint64_t offset = extent.next;
    if (offset % WINDOW_SIZE + size > WINDOW_SIZE)
        offset = round_up(offset, WINDOW_SIZE);
    enum rec_stop cause =
        back_up_to(offset + size + (memory_reserve_is_open() ? 0 : RESERVED_BYTES));
    if (cause != REC_NOT_STOPPED) {
        owner_stop(cause);
        return false;
    }
    if ((kind == REC_CHUNK_NODES || kind == REC_CHUNK_PLACES) && !add_inheritable_chunk(offset))
        return false;
    *stream = (struct stream){store_at(offset), offset, sizeof(struct rec_chunk), size};
    stream->chunk->kind = kind;
    stream->chunk->size = size;
    stream->chunk->used = stream->used;
    extent.next = offset + size;
    owner_header()->chunks_end = extent.next;
    return true;
}

/* The target never reads its log, so once a chunk is in the file it need not stay resident. */
static void let_go(struct stream full)
{
    uintptr_t start = round_up((uintptr_t)full.chunk, page_size);
    uintptr_t end = ((uintptr_t)full.chunk + full.size) & -page_size;
    if (file_exists() && end > start &&
        system_call(SYS_madvise, start, end - start, MADV_DONTNEED) == 0)
        memory_account(0, -(int64_t)(end - start));
}

bool stream_extend(struct stream *stream, enum rec_chunk_kind kind, uint32_t wanted)
{
    struct stream full = *stream;
    uint32_t largest = kind == REC_CHUNK_LOG ? LARGEST_LOG_CHUNK : LARGEST_CHUNK;
    lock_take();
    uint32_t size = memory_reserve_is_open()  ? 0
                    : full.size < largest / 2 ? full.size * 2
                                              : largest;
    if (size < wanted + sizeof(struct rec_chunk))
        size = (uint32_t)round_up(wanted + sizeof(struct rec_chunk), REC_CHUNK_ALIGNMENT);
    bool claimed = owner_has_recording() && claim_chunk(stream, kind, size);
    if (claimed && kind == REC_CHUNK_LOG)
        let_go(full);
    lock_release();
    return claimed;
}

uint32_t store_add_record(const void *fixed, size_t fixed_size, const char *text)
{
    enum rec_record_kind kind = ((const struct rec_record *)fixed)->kind;
    bool of_thread = kind >= REC_THREAD;
    struct stream *stream = of_thread ? &threads : &places;
    size_t text_length = text ? strnlen(text, PATH_MAX) : 0;
    uint32_t size = (uint32_t)round_up(fixed_size + text_length + (text != NULL), 8);
    uint32_t id = 0;
    lock_take();
    if (owner_has_recording() &&
        (stream_has_room(stream, size) ||
         stream_extend(stream, of_thread ? REC_CHUNK_THREADS : REC_CHUNK_PLACES, size))) {
        struct rec_record *record = stream_end(stream);
        memcpy(mempcpy(record, fixed, fixed_size), text ? text : "", text_length);
        record->size = size;
        id = (uint32_t)((stream->offset + stream->used) / 8);
        stream_commit(stream, size);
    }
    lock_release();
    return id;
}

/* The epochs get at most a quarter of the file, and a small share of a limited address space. */
static uint64_t choose_epoch_capacity(uint64_t file_limit)
{
    uint64_t for_file = file_limit / 4 / sizeof(struct rec_epoch);
    uint64_t for_memory = FEWEST_EPOCHS + kernel_limit(RLIMIT_AS) / 256 / sizeof(struct rec_epoch);
    uint64_t capacity = for_file < for_memory ? for_file : for_memory;
    return capacity < REC_MAX_EPOCHS ? capacity : REC_MAX_EPOCHS;
}

static struct rec_header *map_head(uint32_t text_bytes, uint32_t variable_count, int pid)
{
    uint64_t limit = kernel_limit(RLIMIT_FSIZE) & -page_size;
    uint64_t epoch_capacity = choose_epoch_capacity(limit);
    uint64_t epochs_offset = round_up(REC_HEADER_SIZE + text_bytes, REC_CHUNK_ALIGNMENT);
    uint64_t epochs_end = epochs_offset + epoch_capacity * sizeof(struct rec_epoch);
    bool has_handover = pid == plan->root_pid && limit >= ROOMY_FILE_LIMIT;
    uint64_t size =
        round_up(epochs_end + (has_handover ? REC_HANDOVER_SIZE + SMALL_HEAPS_SIZE : 0), page_size);
    struct rec_header *header = memory_map_sparse(size, epochs_offset);
    if (!header)
        return NULL;
    header->version = REC_VERSION;
    header->text_bytes = text_bytes;
    header->variable_count = variable_count;
    header->epoch_capacity = (uint32_t)epoch_capacity;
    header->epochs_offset = epochs_offset;
    header->handover_offset = has_handover ? epochs_end : 0;
    header->chunks_offset = size;
    header->pid = pid;
    header->resolution = (uint32_t)plan->options.max_snapshots * 2 / 3;
    header->has_stacks = plan->options.stacks;

    uint64_t most = (uint64_t)MAX_WINDOWS * WINDOW_SIZE;
    extent.capacity = limit < size ? 0 : limit - size < most ? limit - size : most;
    return header;
}

bool store_start(char *const *const *texts, uint32_t variable_count)
{
    size_t text_bytes = 0;
    for (char *const *const *run = texts; *run; run++)
        for (char *const *text = *run; *text; text++)
            text_bytes += strlen(*text) + 1;
    struct rec_header *header =
        map_head((uint32_t)text_bytes, variable_count, (int)system_call(SYS_getpid));
    if (!header || !map_window())
        return false;
    header->start_ns = kernel_time_ns();
    header->parent_pid = (int)system_call(SYS_getppid);
    header->inherited_bytes = -1;
    char *out = (char *)header + REC_HEADER_SIZE;
    for (char *const *const *run = texts; *run; run++)
        for (char *const *text = *run; *text; text++)
            out = stpcpy(out, *text) + 1;
    owner_take(header);
    return true;
}

bool store_restart(int pid, uint64_t start_ns)
{
    const struct rec_header *parent = owner_mapped_header();
    file_after_fork();
    extent.own_start = extent.next = extent.backed = extent.mapped;
    places = threads = (struct stream){0};
    struct rec_header *header = map_head(parent->text_bytes, parent->variable_count, pid);
    if (!header || extent.mapped == (uint64_t)MAX_WINDOWS * WINDOW_SIZE || !map_window())
        return false;
    header->start_ns = start_ns;
    header->parent_pid = parent->pid;
    memcpy(header->bypassed_by, parent->bypassed_by, sizeof header->bypassed_by);
    memcpy((char *)header + REC_HEADER_SIZE, (const char *)parent + REC_HEADER_SIZE,
           parent->text_bytes);
    owner_take(header);
    return true;
}

/* With no memory for a copy, the child maps zeros there, which still keeps its writes from the
 * parent. */
static bool make_private(const void *address, size_t size, size_t filled)
{
    const int protection = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    long copy = system_call(SYS_mmap, 0, size, protection, flags, -1);
    if (copy >= 0) {
        memcpy((void *)copy, address, filled);
        if (system_call(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, address) >= 0)
            return true;
        system_call(SYS_munmap, copy, size);
    }
    system_call(SYS_mmap, address, size, protection, flags | MAP_FIXED, -1);
    return false;
}

void store_part_from_parent(void)
{
    if (!file_exists())
        return;
    const struct rec_header *parent = owner_mapped_header();
    file_after_fork();
    bool is_whole =
        make_private(parent, round_up(parent->epochs_offset, page_size), parent->epochs_offset);
    for (uint64_t at = extent.own_start; at < extent.next; at += WINDOW_SIZE) {
        size_t filled = extent.next - at < WINDOW_SIZE ? extent.next - at : WINDOW_SIZE;
        is_whole &= make_private(store_at(at), WINDOW_SIZE, filled);
    }
    if (!is_whole)
        owner_stand_down();
}
