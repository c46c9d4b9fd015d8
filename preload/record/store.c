#include "preload/record/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/bounded_text.h"
#include "common/epochs.h"
#include "preload/base/memory.h"

enum {
    LARGEST_CHUNK = 64 << 10,
    SMALLEST_BACKING_STEP = 32 << 10,
    RESERVED_BYTES = 32 << 10, /* Kept back, for the stack of a request that fails. */
    MAX_NAME_ATTEMPTS = 100,
    FEWEST_EPOCHS = 4096,
};

/* A chunk that a child's stacks may refer to. */
struct heirloom {
    struct heirloom *next;
    uint64_t offset;
};

char *store_windows[MAX_WINDOWS];

/* Under the lock. Offsets: own_start <= next <= backed <= mapped. */
static struct {
    uint64_t own_start, next, backed, mapped;
    uint64_t capacity;
    struct stream places, threads;
    struct heirloom *heirlooms;
    struct rec_header *filed_ancestor;
    char path[PATH_MAX], link_path[PATH_MAX];
} store;

static uint64_t soft_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (!recorder.sandboxed)
        system_call(SYS_prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur & -recorder.page_size;
}

/* The epochs get at most a quarter of the file, and a small share of a limited address space. */
static uint64_t choose_epoch_capacity(uint64_t file_limit)
{
    uint64_t for_file = file_limit / 4 / sizeof(struct rec_epoch);
    uint64_t for_memory = FEWEST_EPOCHS + soft_limit(RLIMIT_AS) / 256 / sizeof(struct rec_epoch);
    uint64_t capacity = for_file < for_memory ? for_file : for_memory;
    return capacity < REC_MAX_EPOCHS ? capacity : REC_MAX_EPOCHS;
}

/* For emulators, which cannot map a file again without a descriptor. */
static long map_window_by_path(void)
{
    long file = recorder.sandboxed ? -EPERM
                                   : system_call(SYS_openat, AT_FDCWD, store.path,
                                                 O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return file;
    long start = system_call(SYS_mmap, 0, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                             recorder.header->chunks_offset + store.mapped);
    system_call(SYS_close, file);
    return start;
}

static bool map_window(void)
{
    uintptr_t page = recorder.page_size;
    long start;
    if (recorder.filed) {
        /* An old size of 0 maps the same file again, from that page on. */
        start = system_call(SYS_mremap, store_at(store.mapped - page), 0, WINDOW_SIZE + page,
                            MREMAP_MAYMOVE);
        if (start >= 0) {
            system_call(SYS_munmap, start, page);
            start += (long)page;
        } else {
            start = map_window_by_path();
        }
    } else {
        start = system_call(SYS_mmap, 0, WINDOW_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    if (start < 0)
        return false;
    store_windows[store.mapped >> WINDOW_SHIFT] = (char *)start;
    store.mapped += WINDOW_SIZE;
    memory_account(WINDOW_SIZE, 0, 0);
    return true;
}

/* Finds pages and disk blocks up to `end` now, where a failure is an error and no SIGBUS. */
static enum rec_stop back_up_to(uint64_t end)
{
    while (store.backed < end) {
        if (end > store.capacity)
            return REC_FILE_LIMIT;
        if (store.backed == store.mapped && !map_window())
            return REC_NO_MEMORY;
        uint64_t step = SMALLEST_BACKING_STEP + (store.backed - store.own_start) / 4;
        uint64_t goal = round_up(store.backed + step, recorder.page_size);
        goal = goal < store.mapped ? goal : store.mapped;
        goal = goal < store.capacity ? goal : store.capacity;
        int64_t size = (int64_t)(goal - store.backed);
        if (recorder.filed &&
            system_call(SYS_madvise, store_at(store.backed), size, MADV_POPULATE_WRITE) != 0)
            return REC_NO_SPACE;
        memory_account(0, recorder.filed ? 0 : size, recorder.filed ? size : 0);
        store.backed = goal;
    }
    return REC_NOT_STOPPED;
}

static bool claim_chunk(struct stream *stream, enum rec_chunk_kind kind, uint32_t size)
{
    uint64_t offset = store.next;
    if (offset % WINDOW_SIZE + size > WINDOW_SIZE)
        offset = round_up(offset, WINDOW_SIZE);
    enum rec_stop cause =
        back_up_to(offset + size + (memory_reserve_is_open() ? 0 : RESERVED_BYTES));
    if (cause != REC_NOT_STOPPED) {
        recorder_stop(cause);
        return false;
    }
    if (kind == REC_CHUNK_NODES || kind == REC_CHUNK_PLACES) {
        struct heirloom *heirloom = memory_take(sizeof *heirloom);
        if (!heirloom)
            return false;
        *heirloom = (struct heirloom){store.heirlooms, offset};
        atomic_signal_fence(memory_order_release); /* A fork may copy memory at any instant. */
        store.heirlooms = heirloom;
    }
    uint32_t used = kind == REC_CHUNK_ROWS ? sizeof(struct rec_row) : sizeof(struct rec_chunk);
    *stream = (struct stream){store_at(offset), offset, used, size};
    stream->chunk->kind = kind;
    stream->chunk->size = size;
    stream->chunk->used = used;
    store.next = offset + size;
    recorder.header->chunks_end = store.next;
    return true;
}

bool stream_extend(struct stream *stream, enum rec_chunk_kind kind, uint32_t wanted)
{
    recorder_lock();
    bool grows = kind != REC_CHUNK_NODES && !memory_reserve_is_open();
    uint32_t size = !grows ? 0 : stream->size < LARGEST_CHUNK ? stream->size * 2 : LARGEST_CHUNK;
    if (size < wanted + sizeof(struct rec_row))
        size = (uint32_t)round_up(wanted + sizeof(struct rec_row), REC_CHUNK_ALIGNMENT);
    bool claimed = claim_chunk(stream, kind, size);
    recorder_unlock();
    return claimed;
}

uint32_t store_add_record(const void *fixed, size_t fixed_size, const char *text)
{
    enum rec_record_kind kind = ((const struct rec_record *)fixed)->kind;
    bool of_thread = kind == REC_THREAD || kind == REC_SIZES;
    struct stream *stream = of_thread ? &store.threads : &store.places;
    size_t text_length = text ? strnlen(text, PATH_MAX) : 0;
    uint32_t size = (uint32_t)round_up(fixed_size + text_length + (text != NULL), 8);
    uint32_t id = 0;
    recorder_lock();
    struct rec_record *record =
        stream_reserve(stream, of_thread ? REC_CHUNK_THREADS : REC_CHUNK_PLACES, size);
    if (record) {
        memcpy(mempcpy(record, fixed, fixed_size), text ? text : "", text_length);
        record->size = size;
        id = (uint32_t)(stream_commit(stream, size) / 8);
    }
    recorder_unlock();
    return id;
}

static struct rec_header *map_head(uint32_t text_bytes, uint32_t variable_count, uint64_t start_ns)
{
    uint64_t limit = soft_limit(RLIMIT_FSIZE), epoch_capacity = choose_epoch_capacity(limit);
    uint64_t epochs_offset = round_up(REC_HEADER_SIZE + text_bytes, REC_CHUNK_ALIGNMENT);
    uint64_t size =
        round_up(epochs_offset + epoch_capacity * sizeof(struct rec_epoch), recorder.page_size);
    struct rec_header *header = memory_map_sparse(size, epochs_offset);
    if (!header)
        return NULL;
    header->version = REC_VERSION;
    header->text_bytes = text_bytes;
    header->variable_count = variable_count;
    header->epoch_capacity = (uint32_t)epoch_capacity;
    header->epochs_offset = epochs_offset;
    header->chunks_offset = size;
    header->pid = recorder.pid;
    header->start_ns = start_ns;
    header->resolution = (uint32_t)recorder.plan->options.max_snapshots * 2 / 3;
    header->has_stacks = recorder.plan->options.stacks;
    header->paused = recorder.paused;
    header->inherited_bytes = -1;

    uint64_t most = (uint64_t)MAX_WINDOWS * WINDOW_SIZE;
    store.capacity = limit < size ? 0 : limit - size < most ? limit - size : most;
    recorder.header = header;
    memory_account(0, 0, 0);
    return header;
}

bool store_start(char *const *const *texts, uint32_t variable_count)
{
    size_t text_bytes = 0;
    for (char *const *const *run = texts; *run; run++)
        for (char *const *text = *run; *text; text++)
            text_bytes += strlen(*text) + 1;
    recorder.pid = (int)system_call(SYS_getpid);
    struct rec_header *header = map_head((uint32_t)text_bytes, variable_count, monotonic_ns());
    if (!header)
        return false;
    header->parent_pid = (int)system_call(SYS_getppid);
    char *out = (char *)header + REC_HEADER_SIZE;
    for (char *const *const *run = texts; *run; run++)
        for (char *const *text = *run; *text; text++)
            out = stpcpy(out, *text) + 1;
    return map_window();
}

bool store_restart(int pid, uint64_t start_ns)
{
    struct rec_header *parent = recorder.header;
    int parent_pid = recorder.pid;
    recorder.pid = pid;
    if (recorder.filed)
        store.filed_ancestor = parent;
    recorder.filed = false;
    recorder.header = NULL; /* It is the parent's, and may be shared. */
    store.own_start = store.next = store.backed = store.mapped;
    store.places = store.threads = (struct stream){0};
    store.path[0] = store.link_path[0] = '\0';
    recorder.first_own_row = (uint32_t)(store.own_start / sizeof(struct rec_row));
    struct rec_header *header = map_head(parent->text_bytes, parent->variable_count, start_ns);
    if (!header)
        return false;
    header->parent_pid = parent_pid;
    header->inherited_bytes = 0;
    memcpy(header->bypassed_by, parent->bypassed_by, sizeof header->bypassed_by);
    memcpy((char *)header + REC_HEADER_SIZE, (char *)parent + REC_HEADER_SIZE, parent->text_bytes);
    return store.mapped < (uint64_t)MAX_WINDOWS * WINDOW_SIZE && map_window();
}

/* True if the file at the path is that of this process's previous image. */
static bool is_superseded(const char *path)
{
    uint32_t exec = REC_NO_EXEC;
    long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (file >= 0) {
        system_call(SYS_pread64, file, &exec, sizeof exec, offsetof(struct rec_header, exec));
        system_call(SYS_close, file);
    }
    return exec != REC_NO_EXEC || recorder.pid == recorder.plan->root_pid;
}

void store_name(char name[STORE_NAME_SIZE], int64_t pid, int attempt)
{
    struct bounded_text text = bounded_start(name, STORE_NAME_SIZE);
    bounded_add(&text, "massline.");
    bounded_add(&text, recorder.plan->id);
    bounded_add(&text, ".");
    bounded_add_integer(&text, pid);
    if (attempt > 0)
        bounded_add_integer(&text, -attempt);
    bounded_add(&text, ".rec");
}

static bool join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    struct bounded_text text = bounded_start(path, PATH_MAX);
    bounded_add(&text, folder);
    bounded_add(&text, "/");
    bounded_add(&text, name);
    return !text.cut;
}

/* Process ids repeat, in a long run and across namespaces, so a name may be taken. */
static long create_file(void)
{
    const struct run_plan *plan = recorder.plan;
    long file = -EEXIST;
    for (int attempt = 0; file == -EEXIST && attempt < MAX_NAME_ATTEMPTS; attempt++) {
        char name[STORE_NAME_SIZE];
        store_name(name, recorder.pid, attempt);
        if (!join_path(store.path, plan->recording_dir, name) ||
            !join_path(store.link_path, plan->output_dir, name))
            return -ENAMETOOLONG;
        int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
        file = system_call(SYS_openat, AT_FDCWD, store.path, flags, 0600);
        if (file == -EEXIST && is_superseded(store.path)) {
            system_call(SYS_unlinkat, AT_FDCWD, store.path);
            file = system_call(SYS_openat, AT_FDCWD, store.path, flags, 0600);
        }
    }
    return file;
}

static long write_at(long file, const void *bytes, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        long count =
            system_call(SYS_pwrite64, file, (const char *)bytes + done, size - done, offset + done);
        if (count <= 0)
            return count < 0 ? count : -ENOSPC;
        done += (uint64_t)count;
    }
    return 0;
}

/* Empty chunks lead readers past a hole, which they could not even look at on a full tmpfs. */
static long bridge_hole(long file, uint64_t start, uint64_t end)
{
    const uint32_t longest = 1U << 30;
    long result = 0;
    for (; start < end && result == 0; start += longest) {
        struct rec_chunk empty = {.kind = REC_CHUNK_LOG,
                                  .size = end - start < longest ? (uint32_t)(end - start) : longest,
                                  .used = sizeof empty};
        result = write_at(file, &empty, sizeof empty, start);
    }
    return result;
}

static long copy_heirlooms(long file, uint64_t base)
{
    uint64_t hole_end = store.own_start;
    long result = 0;
    for (struct heirloom *old = store.heirlooms; old && result == 0; old = old->next) {
        const struct rec_chunk *chunk = store_at(old->offset);
        if (old->offset >= store.own_start)
            continue;
        result = write_at(file, chunk, chunk->size, base + old->offset);
        if (result == 0)
            result = bridge_hole(file, base + old->offset + chunk->size, base + hole_end);
        hole_end = old->offset;
    }
    return result == 0 ? bridge_hole(file, base, base + hole_end) : result;
}

static long copy_to_file(long file)
{
    const struct rec_header *header = recorder.header;
    uint64_t base = header->chunks_offset;
    /* Passing the limit would raise SIGXFSZ, and the program may have lowered it. */
    uint64_t limit = soft_limit(RLIMIT_FSIZE);
    if (limit < base + store.backed || limit <= base)
        return -EFBIG;
    if (store.capacity > limit - base)
        store.capacity = limit - base;
    long result = system_call(SYS_ftruncate, file, base + store.capacity);
    uint64_t head_bytes = header->epochs_offset + epoch_now(header) * sizeof(struct rec_epoch);
    if (result == 0)
        result = write_at(file, header, round_up(head_bytes, REC_CHUNK_ALIGNMENT), 0);
    if (result == 0)
        result = copy_heirlooms(file, base);
    for (uint64_t at = store.own_start; at < store.backed && result == 0; at += WINDOW_SIZE)
        result =
            write_at(file, store_at(at),
                     store.backed - at < WINDOW_SIZE ? store.backed - at : WINDOW_SIZE, base + at);
    return result;
}

/* Puts the file in the place of private memory, so that every pointer stays good. */
static long map_over(long file, void *address, uint64_t size, uint64_t offset)
{
    long result = system_call(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED, file, offset);
    if (result < 0)
        return result;
    /* Reading ahead in a sparse file only fills the page cache with zeros. */
    system_call(SYS_madvise, address, size, MADV_RANDOM);
    return 0;
}

/* Where a file system refuses shared mappings, a fixed one takes the old memory with it. */
static long try_mapping(long file)
{
    long start = system_call(SYS_mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    if (start >= 0)
        system_call(SYS_munmap, start, 1);
    /* A fixed mapping needs no more address space, so it works even at the limit. */
    return start >= 0 || start == -ENOMEM ? 0 : start;
}

int store_file(void)
{
    struct rec_header *header = recorder.header;
    long file = create_file();
    long result = file < 0 ? file : try_mapping(file);
    if (result == 0)
        result = copy_to_file(file);
    for (uint64_t at = store.own_start; at < store.mapped && result == 0; at += WINDOW_SIZE)
        result = map_over(file, store_at(at), WINDOW_SIZE, header->chunks_offset + at);
    if (result == 0)
        result = map_over(file, header, header->chunks_offset, 0);
    if (result == 0) {
        /* The mappings keep this lock until the process ends, which tells readers that it runs. */
        system_call(SYS_flock, file, LOCK_SH | LOCK_NB);
        int64_t moved = (int64_t)(store.backed - store.own_start + header->epochs_offset);
        memory_account(0, -moved, moved);
        recorder.filed = true;
        atomic_thread_fence(memory_order_release);
        memcpy(header->magic, REC_MAGIC, sizeof header->magic);
        if (strcmp(store.link_path, store.path) != 0)
            system_call(SYS_symlinkat, store.path, AT_FDCWD, store.link_path);
    } else if (file >= 0) {
        store_unlink();
    }
    if (file >= 0)
        system_call(SYS_close, file);
    return (int)-result;
}

const char *store_path(void)
{
    return store.path;
}

void store_unlink(void)
{
    system_call(SYS_unlinkat, AT_FDCWD, store.path);
    if (strcmp(store.link_path, store.path) != 0)
        system_call(SYS_unlinkat, AT_FDCWD, store.link_path);
}

struct rec_header *store_nearest_filed(void)
{
    return recorder.filed ? recorder.header : store.filed_ancestor;
}
