/* Programs whose mappings and resident pages are known. The first argument names one. With a second
 * argument, each prints its id once its memory is in place, and waits for its input to end. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "massline.h"
#include "scenario.h"

#define WRITABLE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

#define MAPPER(name, flags)                                                                        \
    NOINLINE static char *name(size_t size)                                                        \
    {                                                                                              \
        char *start = mmap(NULL, size, WRITABLE, flags, -1, 0);                                    \
        CHECK(start != MAP_FAILED);                                                                \
        return keep(start);                                                                        \
    }

MAPPER(shared_table, MAP_SHARED | MAP_ANONYMOUS)
MAPPER(reserved_arena, ANONYMOUS)
MAPPER(left_neighbour, ANONYMOUS)
MAPPER(right_neighbour, ANONYMOUS)
MAPPER(only_read, ANONYMOUS)
MAPPER(given_back, ANONYMOUS)
MAPPER(with_holes, ANONYMOUS)
MAPPER(before_resize, ANONYMOUS)
MAPPER(childs_own, ANONYMOUS)
MAPPER(huge_pages, ANONYMOUS)
MAPPER(leaking, ANONYMOUS)
ALLOCATOR(never_written)
ALLOCATOR(written)
ALLOCATOR(small_blocks)

static bool waits;
static char static_table[16 * MIB];

/* Huge pages would make more resident than was touched. */
static void begin(char **arguments, bool allows_huge_pages)
{
    waits = arguments[0];
    CHECK(allows_huge_pages || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
}

static void fill(void *start, size_t size)
{
    keep(memset(start, 1, size));
}

static void in_place(void)
{
    if (!waits)
        return;
    dprintf(1, "%d\n", getpid());
    CHECK(read(0, &(char){0}, 1) >= 0);
}

static void hidden(char **arguments)
{
    begin(arguments, false);
    never_written(200 * MIB);
    fill(written(24 * MIB), 24 * MIB);
    fill(shared_table(64 * MIB), 64 * MIB);
    fill(reserved_arena(4096 * MIB), 40 * MIB);
    in_place();
}

/* The kernel joins these into one mapping. */
static void neighbours(char **arguments)
{
    begin(arguments, false);
    char *unneeded = given_back(16 * MIB);
    fill(unneeded, 16 * MIB);
    CHECK(madvise(unneeded, 12 * MIB, MADV_DONTNEED) == 0);
    volatile char *zeros = only_read(64 * MIB);
    for (size_t i = 0; i < 64 * MIB; i += 4096)
        CHECK(zeros[i] == 0);
    fill(left_neighbour(64 * MIB), 48 * MIB);
    fill(right_neighbour(64 * MIB), 16 * MIB);
    in_place();
}

static void *deep_stack(void *unused)
{
    char frame[20 * MIB];
    fill(frame, sizeof frame);
    in_place();
    exit(0);
    return unused;
}

/* libc's own mmap, which no preload displaces. The holes keep it apart from its neighbours. */
static char *map_unseen(size_t size)
{
    __typeof__(mmap) *map;
    *(void **)&map = dlsym(dlopen("libc.so.6", RTLD_LAZY), "mmap");
    char *start = map(NULL, size + 2 * MIB, PROT_NONE, ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + MIB, size, WRITABLE) == 0);
    return start + MIB;
}

static void unseen(char **arguments)
{
    begin(arguments, false);
    fill(map_unseen(64 * MIB), 64 * MIB);
}

NOINLINE static char *raw_map(size_t size)
{
    return keep((void *)syscall(SYS_mmap, 0, size, WRITABLE, ANONYMOUS, -1, 0));
}

NOINLINE static char *raw_resize(char *old, size_t old_size, size_t size)
{
    return keep((void *)syscall(SYS_mremap, old, old_size, size, MREMAP_MAYMOVE));
}

static void raw_calls(char **arguments)
{
    begin(arguments, false);
    char *start = raw_map(40 * MIB);
    CHECK(syscall(SYS_munmap, start + 32 * MIB, 8 * MIB) == 0);
    CHECK(syscall(SYS_munmap, start + 1, MIB) == -1 && errno == EINVAL);
    CHECK(raw_map(0) == MAP_FAILED && errno == EINVAL);
    CHECK(raw_resize(raw_map(MIB), MIB, 5 * MIB) != MAP_FAILED);
    fill(start, 32 * MIB);
}

/* Neither child allocates or maps anything. */
static void writing_workers(char **arguments)
{
    begin(arguments, false);
    char *block = written(64 * MIB);
    fill(block, 64 * MIB);
    for (size_t size = MIB; size <= 48 * MIB; size *= 48) {
        int status;
        if (fork() == 0) {
            fill(block, size);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void no_stacks(char **arguments)
{
    begin(arguments, false);
    fill(static_table, sizeof static_table);
    enum { BLOCKS = 16384 };
    static void *blocks[2 * BLOCKS];
    for (int i = 0; i < 2 * BLOCKS; i++)
        fill(blocks[i] = small_blocks(1024), 1024);
    for (int i = 0; i < 2 * BLOCKS; i += 2)
        free(blocks[i]);
    fill(map_unseen(24 * MIB), 24 * MIB);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 * MIB);
    CHECK(pthread_create(&thread, &attributes, deep_stack, NULL) == 0);
    pthread_join(thread, NULL);
}

static void brief_block(char **arguments)
{
    begin(arguments, false);
    char *block = written(64 * MIB);
    fill(block, 64 * MIB);
    free(block);
}

static void brief_mapping(char **arguments)
{
    begin(arguments, false);
    char *start = reserved_arena(64 * MIB);
    fill(start, 64 * MIB);
    CHECK(munmap(start, 64 * MIB) == 0);
}

static void brief_small_blocks(char **arguments)
{
    begin(arguments, false);
    enum { BLOCKS = 65536 };
    static void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        fill(blocks[i] = small_blocks(1024), 1024);
    for (int i = BLOCKS; i-- > 0;)
        free(blocks[i]);
}

static void huge(char **arguments)
{
    begin(arguments, true);
    char *start = huge_pages(66 * MIB);
    start += -(uintptr_t)start % (2 * MIB);
    madvise(start, 64 * MIB, MADV_HUGEPAGE);
    for (size_t i = 0; i < 64 * MIB; i += 2 * MIB)
        start[i] = 1;
    fill(written(24 * MIB), 24 * MIB);
    in_place();
}

/* Where there is no swap, the pages stay. */
static void paged_out(char **arguments)
{
    begin(arguments, false);
    char *start = reserved_arena(32 * MIB);
    fill(start, 32 * MIB);
    madvise(start, 16 * MIB, MADV_PAGEOUT);
    fill(written(64 * MIB), 64 * MIB);
    in_place();
}

static void forked(char **arguments)
{
    begin(arguments, false);
    fill(reserved_arena(64 * MIB), 32 * MIB);
    fill(written(48 * MIB), 16 * MIB);
    char *table = shared_table(64 * MIB);
    int status;
    if (fork() == 0) {
        fill(table, 24 * MIB);
        fill(childs_own(40 * MIB), 40 * MIB);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

NOINLINE static char *resized(char *old, size_t old_size, size_t size)
{
    return keep(mremap(old, old_size, size, MREMAP_MAYMOVE));
}

NOINLINE static char *laid_over(char *start, size_t size)
{
    return keep(mmap(start, size, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0));
}

NOINLINE static char *of_file(size_t size)
{
    int file = open("mapped", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, (off_t)size) == 0);
    return keep(mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0));
}

NOINLINE static char *segment(size_t size)
{
    int id = shmget(IPC_PRIVATE, size, 0600);
    char *start = shmat(id, NULL, 0);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && start != (char *)-1);
    return keep(start);
}

NOINLINE static char *moved_break(intptr_t change)
{
    return keep(sbrk(change));
}

static void calls(char **arguments)
{
    begin(arguments, false);
    char *holes = with_holes(16 * MIB);
    CHECK(munmap(holes + MIB, 2 * MIB) == 0 && laid_over(holes + 8 * MIB, 3 * MIB) != MAP_FAILED);
    CHECK(resized(before_resize(2 * MIB), 2 * MIB, 5 * MIB) != MAP_FAILED);
    CHECK(of_file(6 * MIB) != MAP_FAILED && shmdt(segment(9 * MIB)) == 0);
    char *attached = segment(7 * MIB);
    moved_break(6 * MIB);
    moved_break(-2 * (intptr_t)MIB);

    CHECK(munmap(holes + 1, 16 * MIB) != 0 && errno == EINVAL);
    CHECK(resized(holes + 3 * MIB, 4 * MIB, (size_t)1 << 62) == MAP_FAILED);
    CHECK(laid_over(holes + 1, MIB) == MAP_FAILED && errno == EINVAL);
    CHECK(shmdt(attached + 4096) != 0 && shmdt(holes) != 0);
    massline_snapshot("full");
    CHECK(munmap(holes, MIB) == 0);
}

static void leak(char **arguments)
{
    begin(arguments, false);
    for (int i = 0; i < 40; i++) {
        leaking(MIB);
        usleep(12000);
        massline_snapshot("step");
    }
}

static _Atomic bool is_done;

static void *map_and_unmap(void *unused)
{
    for (int i = 0; i < 2000 || !is_done; i++)
        CHECK(munmap(given_back(65536), 65536) == 0);
    leaking(MIB);
    return unused;
}

/* The threads get each other's addresses, and the children a table that is being changed. */
static void racing(char **arguments)
{
    begin(arguments, false);
    pthread_t threads[3];
    reserved_arena(8 * MIB);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, map_and_unmap, NULL) == 0);
    for (int i = 0, status; i < 20; i++) {
        if (fork() == 0)
            _exit(munmap(childs_own(MIB), MIB));
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_done = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

/* Attached to while it waits for the first time. */
static void late(char **arguments)
{
    begin(arguments, false);
    in_place();
    never_written(200 * MIB);
    fill(written(48 * MIB), 48 * MIB);
    in_place();
}

static void *allocate_in_own_arena(void *unused)
{
    small_blocks(1024);
    return unused;
}

/* libc maps a stack, an arena and a large block too, which are not the program's mappings. */
static void late_calls(char **arguments)
{
    begin(arguments, false);
    char *older = left_neighbour(8 * MIB);
    in_place();
    CHECK(munmap(older, 4 * MIB) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate_in_own_arena, NULL) == 0);
    pthread_join(thread, NULL);
    keep(realloc(never_written(MIB), 2 * MIB));
    calls(arguments);
    fill(reserved_arena(64 * MIB), 40 * MIB);
    in_place();
}

/* Attached to again and again, until its input ends. */
static void always_mapping(char **arguments)
{
    begin(arguments, false);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, map_and_unmap, NULL) == 0);
    in_place();
    is_done = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void zero_device(char **arguments)
{
    begin(arguments, false);
    fill(mmap(NULL, 32 * MIB, WRITABLE, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0), 32 * MIB);
}

NOINLINE static char *either_kind(size_t size, int flags)
{
    return keep(mmap(NULL, size, WRITABLE, flags, -1, 0));
}

static void two_kinds(char **arguments)
{
    begin(arguments, false);
    either_kind(16 * MIB, ANONYMOUS);
    either_kind(8 * MIB, MAP_SHARED | MAP_ANONYMOUS);
}

/* The launcher's monitor stands still meanwhile, so it sees none of the growth. */
static void killed_unseen(char **arguments)
{
    begin(arguments, false);
    char *start = reserved_arena(256 * MIB);
    in_place();
    fill(start, 256 * MIB);
    raise(SIGKILL);
}

static void sparse_buffers(char **arguments)
{
    begin(arguments, false);
    for (int i = 0; i < 2048; i++)
        never_written(32768);
    for (int i = 0; i < 32768; i++)
        fill(small_blocks(1024), 1024);
}

/* The allocator maps these blocks. */
static void two_large_blocks(char **arguments)
{
    begin(arguments, false);
    fill(written(40 * MIB), 40 * MIB);
    fill(small_blocks(48 * MIB), 48 * MIB);
    fill(left_neighbour(16 * MIB), 16 * MIB);
    fill(right_neighbour(8 * MIB), 8 * MIB);
}

/* Under a filter, the library reads each page's entry, as it does on older kernels. */
static void filtered(char **command)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    CHECK(execv(command[0], command) == 0);
}

SCENARIOS(SCENARIO(hidden), SCENARIO(neighbours), SCENARIO(no_stacks), SCENARIO(brief_block),
          SCENARIO(brief_mapping), SCENARIO(brief_small_blocks), SCENARIO(huge),
          SCENARIO(paged_out), SCENARIO(forked), SCENARIO(calls), SCENARIO(leak), SCENARIO(racing),
          SCENARIO(late), SCENARIO(late_calls), SCENARIO(always_mapping), SCENARIO(zero_device),
          SCENARIO(killed_unseen), SCENARIO(two_kinds), SCENARIO(sparse_buffers),
          SCENARIO(two_large_blocks), SCENARIO(filtered), SCENARIO(unseen), SCENARIO(raw_calls),
          SCENARIO(writing_workers))
