#include "preload/store/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/bounded_text.h"
#include "common/epochs.h"
#include "common/populate.h"
#include "common/recording_place.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/seccomp.h"
#include "preload/store/extent.h"
#include "preload/store/plan.h"

enum { MAX_NAME_REPEATS = 100, SPARE_LENGTH = 16 << 20 };

/* Under the lock. */
static struct {
    _Atomic bool exists;
    bool is_given;
    int given;
    uint64_t length; /* From the first chunk. */
    uint64_t device, inode;
    char path[PATH_MAX], link_path[PATH_MAX];
    struct rec_header *nearest_filed;
} file;

bool file_exists(void)
{
    return file.exists;
}

const char *file_path(void)
{
    return file.path;
}

void file_after_fork(void)
{
    file.exists = false;
    file.path[0] = file.link_path[0] = '\0';
}

static bool is_the_file(const struct stat *status)
{
    return status->st_dev == file.device && status->st_ino == file.inode;
}

static long open_if_same(const char *path)
{
    struct stat status = {0};
    long descriptor = system_call(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 ||
        (system_call(SYS_fstat, descriptor, &status) == 0 && is_the_file(&status)))
        return descriptor;
    system_call(SYS_close, descriptor);
    return -ENOENT;
}

/* The program may have moved or removed it, but the monitor has it open. */
static long reopen(void)
{
    const struct rec_header *header = owner_header();
    long descriptor = open_if_same(file.path);
    if (descriptor >= 0 || header->monitor_pid <= 0)
        return descriptor;
    char path[48];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/proc/");
    bounded_add_integer(&text, header->monitor_pid);
    bounded_add(&text, "/fd/");
    bounded_add_integer(&text, header->monitor_file);
    return open_if_same(path);
}

/* Passing the limit would raise SIGXFSZ, and the program may have lowered it. */
static uint64_t within_limits(uint64_t length)
{
    uint64_t limit = kernel_limit(RLIMIT_FSIZE) & -page_size, base = owner_header()->chunks_offset;
    limit = limit > base ? limit - base : 0;
    limit = limit < extent.capacity ? limit : extent.capacity;
    return length < limit ? length : limit;
}

static bool lengthen(uint64_t length)
{
    if (length <= file.length)
        return true;
    uint64_t whole = owner_header()->chunks_offset + length;
    struct stat status = {0};
    long descriptor = reopen(), result = -1;
    if (descriptor >= 0) {
        result = system_call(SYS_ftruncate, descriptor, whole);
        system_call(SYS_close, descriptor);
    } else if (descriptor == -EMFILE &&
               system_call(SYS_newfstatat, AT_FDCWD, file.path, &status, AT_SYMLINK_NOFOLLOW) ==
                   0 &&
               is_the_file(&status)) {
        result = system_call(SYS_truncate, file.path, whole);
    }
    file.length = result == 0 ? length : file.length;
    return result == 0;
}

void file_lengthen_for_good(void)
{
    lock_take();
    if (file.exists)
        lengthen(within_limits(UINT64_MAX));
    lock_release();
}

enum rec_stop file_back(uint64_t start, uint64_t end)
{
    if (end > file.length && !lengthen(within_limits(end + end / 2 + SPARE_LENGTH)))
        return REC_OUT_OF_REACH;
    if (end > file.length)
        return REC_FILE_LIMIT;
    long result = populate_for_writing(store_at(start), end - start);
    return result == 0 ? REC_NOT_STOPPED : result == -FORBIDDEN ? REC_SANDBOXED : REC_NO_SPACE;
}

/* For emulators, which cannot map a file again without a descriptor. */
static long map_window_by_name(void)
{
    long descriptor = reopen();
    if (descriptor < 0)
        return descriptor;
    long start = system_call(SYS_mmap, 0, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                             descriptor, owner_header()->chunks_offset + extent.mapped);
    system_call(SYS_close, descriptor);
    return start;
}

long file_map_next_window(void)
{
    /* An old size of 0 maps the same file again, from that page on. */
    long start = system_call(SYS_mremap, store_at(extent.mapped - page_size), 0,
                             WINDOW_SIZE + page_size, MREMAP_MAYMOVE);
    if (start >= 0) {
        system_call(SYS_munmap, start, page_size);
        start += (long)page_size;
    } else {
        start = map_window_by_name();
    }
    if (start >= 0)
        memory_adopt((struct address_range){start, start + WINDOW_SIZE});
    return start;
}

static int64_t read_peak_of_images(long old)
{
    static const size_t places[] = {offsetof(struct rec_header, added_bytes),
                                    offsetof(struct rec_header, high_water.high),
                                    offsetof(struct rec_header, earlier_peak_bytes)};
    int64_t most = 0, bytes = 0;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        system_call(SYS_pread64, old, &bytes, sizeof bytes, places[i]);
        most = bytes > most ? bytes : most;
    }
    return most;
}

/* True if the file at the path is that of this process's previous image, whose peak is then kept.
 */
static bool is_superseded(const char *path)
{
    uint32_t exec = REC_NO_EXEC;
    long old = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (old >= 0) {
        system_call(SYS_pread64, old, &exec, sizeof exec, offsetof(struct rec_header, exec));
        if (exec != REC_NO_EXEC && !plan->options.sample_bytes && !plan->options.pages_as_heap)
            owner_header()->earlier_peak_bytes = read_peak_of_images(old);
        system_call(SYS_close, old);
    }
    return exec != REC_NO_EXEC || owner_is_first_process();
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
static long open_new(void)
{
    long descriptor = -EEXIST;
    for (int repeat = 0; descriptor == -EEXIST && repeat < MAX_NAME_REPEATS; repeat++) {
        char name[RECORDING_NAME_SIZE];
        recording_name(name, plan->id, owner_header()->pid, repeat);
        if (!join_path(file.path, plan->recording_dir, name) ||
            !join_path(file.link_path, plan->link_dir, name))
            return -ENAMETOOLONG;
        int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
        descriptor = system_call(SYS_openat, AT_FDCWD, file.path, flags, 0600);
        if (descriptor == -EEXIST && is_superseded(file.path)) {
            system_call(SYS_unlinkat, AT_FDCWD, file.path);
            descriptor = system_call(SYS_openat, AT_FDCWD, file.path, flags, 0600);
        }
    }
    return descriptor;
}

static long write_at(long descriptor, const void *bytes, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        long count = system_call(SYS_pwrite64, descriptor, (const char *)bytes + done, size - done,
                                 offset + done);
        if (count <= 0)
            return count < 0 ? count : -ENOSPC;
        done += (uint64_t)count;
    }
    return 0;
}

/* Empty chunks lead readers past a hole, which they could not even look at on a full tmpfs. */
static long bridge_hole(long descriptor, uint64_t start, uint64_t end)
{
    const uint32_t longest = 1U << 30;
    long result = 0;
    for (; start < end && result == 0; start += longest) {
        struct rec_chunk empty = {.kind = REC_CHUNK_LOG,
                                  .size = end - start < longest ? (uint32_t)(end - start) : longest,
                                  .used = sizeof empty};
        result = write_at(descriptor, &empty, sizeof empty, start);
    }
    return result;
}

static long copy_inheritable_chunks(long descriptor, uint64_t base)
{
    uint64_t hole_end = extent.own_start;
    long result = 0;
    for (struct inheritable_chunk *old = extent.inheritable_chunks; old && result == 0;
         old = old->next) {
        const struct rec_chunk *chunk = store_at(old->offset);
        if (old->offset >= extent.own_start)
            continue;
        result = write_at(descriptor, chunk, chunk->size, base + old->offset);
        if (result == 0)
            result = bridge_hole(descriptor, base + old->offset + chunk->size, base + hole_end);
        hole_end = old->offset;
    }
    return result == 0 ? bridge_hole(descriptor, base, base + hole_end) : result;
}

static long copy_out(long descriptor, const struct rec_header *header)
{
    uint64_t base = header->chunks_offset;
    file.length = within_limits(file.is_given ? UINT64_MAX : extent.backed + SPARE_LENGTH);
    if (file.length == 0 || file.length < extent.backed)
        return -EFBIG;
    long result = system_call(SYS_ftruncate, descriptor, base + file.length);
    uint64_t head_bytes = header->epochs_offset + epoch_now(header) * sizeof(struct rec_epoch);
    if (result == 0)
        result = write_at(descriptor, header, round_up(head_bytes, REC_CHUNK_ALIGNMENT), 0);
    if (result == 0)
        result = copy_inheritable_chunks(descriptor, base);
    for (uint64_t at = extent.own_start; at < extent.backed && result == 0; at += WINDOW_SIZE) {
        uint64_t size = extent.backed - at < WINDOW_SIZE ? extent.backed - at : WINDOW_SIZE;
        result = write_at(descriptor, store_at(at), size, base + at);
    }
    return result;
}

/* Puts the file in the place of private memory, so that every pointer stays good. */
static long map_over(long descriptor, void *address, uint64_t size, uint64_t offset)
{
    long result = system_call(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED, descriptor, offset);
    if (result < 0)
        return result;
    /* Reading ahead in a sparse file only fills the page cache with zeros. */
    system_call(SYS_madvise, address, size, MADV_RANDOM);
    return 0;
}

/* Where a file system refuses shared mappings, a fixed one takes the old memory with it. */
static long try_mapping(long descriptor)
{
    long start = system_call(SYS_mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor);
    if (start >= 0)
        system_call(SYS_munmap, start, 1);
    /* A fixed mapping needs no more address space, so it works even at the limit. */
    return start >= 0 || start == -ENOMEM ? 0 : start;
}

static void keep_copy_of_plan(long descriptor, const struct rec_header *header)
{
    const char *start = (const char *)header + REC_HEADER_SIZE, *end = start;
    /* The plan and the allocator's name come before the variables. */
    for (uint32_t i = 0; i < 2 + header->variable_count; i++)
        end += strlen(end) + 1;
    if (!file.is_given && !header->attached_rss && system_call(SYS_geteuid) == 0)
        system_call(SYS_fsetxattr, descriptor, RECORDING_PLAN_ATTRIBUTE, start, end - start);
}

static void announce(long descriptor, struct rec_header *header)
{
    struct stat status = {0};
    system_call(SYS_fstat, descriptor, &status);
    file.device = status.st_dev;
    file.inode = status.st_ino;
    /* The mappings keep this lock until the process ends, which tells readers that it runs. */
    system_call(SYS_flock, descriptor, LOCK_SH | LOCK_NB);
    int64_t moved = (int64_t)(extent.backed - extent.own_start + header->epochs_offset);
    memory_account(-moved, moved);
    struct statfs system = {0};
    header->is_in_memory = file.is_given || (!header->attached_rss &&
                                             system_call(SYS_statfs, file.path, &system) == 0 &&
                                             system.f_type == TMPFS_MAGIC);
    keep_copy_of_plan(descriptor, header);
    file.exists = true;
    file.nearest_filed = header;
    memcpy(header->magic, REC_MAGIC, sizeof header->magic);
    if (strcmp(file.link_path, file.path) != 0)
        system_call(SYS_symlinkat, file.path, AT_FDCWD, file.link_path);
}

void file_give(int descriptor)
{
    file.is_given = true;
    file.given = descriptor;
}

int file_create(void)
{
    struct rec_header *header = owner_header();
    long descriptor = file.is_given ? file.given : sandbox_allows_file() ? open_new() : -FORBIDDEN;
    if (descriptor < 0)
        return (int)-descriptor;
    long result = try_mapping(descriptor);
    if (result == 0)
        result = copy_out(descriptor, header);
    for (uint64_t at = extent.own_start; at < extent.mapped && result == 0; at += WINDOW_SIZE)
        result = map_over(descriptor, store_at(at), WINDOW_SIZE, header->chunks_offset + at);
    if (result == 0)
        result = map_over(descriptor, header, header->chunks_offset, 0);
    if (result == 0)
        announce(descriptor, header);
    else
        file_unlink();
    system_call(SYS_close, descriptor);
    return (int)-result;
}

void file_unlink(void)
{
    system_call(SYS_unlinkat, AT_FDCWD, file.path);
    if (strcmp(file.link_path, file.path) != 0)
        system_call(SYS_unlinkat, AT_FDCWD, file.link_path);
}

struct rec_header *file_nearest_header(void)
{
    return file.nearest_filed;
}
