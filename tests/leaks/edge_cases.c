/* Memory that is easily mistaken for a root, and pointers that are easily overlooked. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "scenario.h"

enum { INSTALL_GUARD = 102 }; /* MADV_GUARD_INSTALL, of Linux 6.13. */

ALLOCATOR(lost)
ALLOCATOR(reachable)

static void *volatile global[1000];

/* Overwrites what the calls before it left on the stack. */
NOINLINE static void scrub(void)
{
    char room[16384] = {0};
    keep(room);
}

#define SCRUBBED(name)                                                                             \
    NOINLINE static void name##_itself(char **arguments);                                          \
    static void name(char **arguments)                                                             \
    {                                                                                              \
        name##_itself(arguments);                                                                  \
        scrub();                                                                                   \
    }                                                                                              \
    static void name##_itself(__attribute__((unused)) char **arguments)

static void **map(size_t size, int flags, int file)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void hold_in_last_usable_word(void **block)
{
    block[malloc_usable_size(block) / sizeof *block - 1] = reachable(1000);
}

SCRUBBED(usable_size)
{
    size_t count = 0;
    for (size_t size = 1; size < 40 * MIB; size += size / 23 + 1)
        hold_in_last_usable_word(global[count++] = reachable(size));
    hold_in_last_usable_word(global[count] = reachable(8));
    global[count] = realloc(global[count], 5000);
}

/* These blocks may be granted more than their size class. */
SCRUBBED(large_grants)
{
    size_t count = 0;
    for (size_t size = 1; size < 4 * MIB; size += size / 7 + 1) {
        hold_in_last_usable_word(global[count++] = memalign(256, size));
        hold_in_last_usable_word(global[count++] = valloc(size));
        hold_in_last_usable_word(global[count++] = realloc(reachable(size * 3 / 2), size));
        hold_in_last_usable_word(global[count++] = realloc(reachable(size * 2 / 3 + 1), size));
    }
}

/* NOLINTBEGIN(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork) */
static void *wait_for_vfork_child(void *ready)
{
    int until_exit[2];
    char byte = 0;
    void *volatile held = reachable(1000);
    CHECK(pipe(until_exit) == 0);
    if (vfork() == 0) {
        close(until_exit[1]);
        _exit(write((int)(intptr_t)ready, &byte, 1) + read(until_exit[0], &byte, 1) != 1);
    }
    return held;
}
/* NOLINTEND(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork) */

SCRUBBED(beside_vfork)
{
    pthread_t thread;
    int ready[2];
    char byte;
    CHECK(pipe(ready) == 0);
    CHECK(pthread_create(&thread, NULL, wait_for_vfork_child, (void *)(intptr_t)ready[1]) == 0);
    CHECK(read(ready[0], &byte, 1) == 1);
    keep(lost(777));
}

SCRUBBED(guard_region)
{
    void **pages = map(MIB, MAP_PRIVATE, -1);
    size_t page = (size_t)getpagesize();
    pages[0] = reachable(1000);
    pages[2 * page / sizeof *pages] = reachable(1000);
    if (madvise((char *)pages + page, page, INSTALL_GUARD) != 0)
        CHECK(mprotect((char *)pages + page, page, PROT_NONE) == 0);
}

/* Dropping a shared page from the process leaves its data, just as eviction does. */
SCRUBBED(evicted)
{
    size_t size = strtoul(arguments[1], NULL, 10) * MIB;
    int file = strcmp(arguments[0], "file") == 0 ? open("shared", O_RDWR | O_CREAT, 0600) : -1;
    CHECK(file < 0 || ftruncate(file, (off_t)size) == 0);
    void **words = map(size, MAP_SHARED | MAP_NORESERVE, file);
    for (size_t i = 0; arguments[2] == NULL && i < 3; i++)
        words[i * (size / sizeof *words - 1) / 2] = reachable(1000);
    CHECK(madvise(words, size, MADV_DONTNEED) == 0);
    if (arguments[2] == NULL)
        lost(777);
}

/* strtok's own pointer comes to lie just where the header of the next chunk begins. */
SCRUBBED(tokenized)
{
    CHECK(strtok(strcpy(reachable(24), "fifteen-letters more"), " "));
}

/* The main arena points at the free chunk, and so into the end of the block before it. */
SCRUBBED(before_free_chunk)
{
    lost(5000);
    void *freed = reachable(5000);
    global[0] = reachable(5000);
    free(freed);
}

/* Without headers, each lost block ends where a reachable one starts. */
SCRUBBED(neighbours)
{
    for (int i = 0; i < 100; i++) {
        memset(lost(8), 0, 8);
        global[i] = reachable(8);
    }
}

SCRUBBED(shrunk)
{
    void **block = reachable(1000000);
    block[100] = lost(777);
    global[0] = realloc(keep(block), 64);
}

/* A block that stays reachable reuses memory that still points to where the lost one will be. */
SCRUBBED(reused)
{
    size_t size = strtoul(arguments[0], NULL, 10);
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    void **first = reachable(size), *leak = lost(777);
    first[size / sizeof *first - 2] = leak;
    free(keep(first));
    global[0] =
        strcmp(arguments[1], "realloc") == 0 ? realloc(reachable(8), size) : reachable(size);
}

static void *lose_result(void *argument)
{
    void *volatile local = lost(100);
    return local ? lost(3000) : argument;
}

SCRUBBED(joined)
{
    pthread_attr_t attributes;
    pthread_t threads[4];
    pthread_attr_init(&attributes);
    if (arguments[0])
        pthread_attr_setguardsize(&attributes, 0);
    for (int i = 0; i < 4; i++) {
        CHECK(pthread_create(&threads[i], &attributes, lose_result, lost(1000)) == 0);
        map(MIB, MAP_PRIVATE, -1)[0] = reachable(1000); /* It may join a stack's mapping. */
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *tell_id_and_lose_result(void *id)
{
    *(atomic_int *)id = gettid();
    return lost(3000);
}

SCRUBBED(detached)
{
    static atomic_int id;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, tell_id_and_lose_result, &id) == 0);
    pthread_detach(thread);
    while (!id || tgkill(getpid(), id, 0) == 0)
        usleep(1000);
}

static pthread_barrier_t all_hold;

static void *hold_for_good(void *unused)
{
    void *volatile held = reachable(1000);
    pthread_barrier_wait(&all_hold);
    while (held)
        pause();
    return unused;
}

SCRUBBED(forked_beside_thread)
{
    pthread_t thread;
    pthread_barrier_init(&all_hold, NULL, 2);
    CHECK(pthread_create(&thread, NULL, hold_for_good, NULL) == 0);
    pthread_barrier_wait(&all_hold);
    if (fork() == 0)
        lost(777);
    else
        wait(NULL);
}

static void *resize_without_rest(void *unused)
{
    void *volatile blocks[16] = {0};
    for (unsigned i = 0;; i++) {
        blocks[i % 16] = realloc(blocks[i % 16], 16 + i * 7919 % 200000);
        if (i % 5 == 0) {
            free(blocks[i % 16]);
            blocks[i % 16] = NULL;
        }
        if (i == 100)
            pthread_barrier_wait(&all_hold);
    }
    return unused;
}

SCRUBBED(busy_threads)
{
    pthread_t thread;
    pthread_barrier_init(&all_hold, NULL, 5);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&thread, NULL, resize_without_rest, NULL) == 0);
    pthread_barrier_wait(&all_hold);
    if (arguments[0]) {
        announce();
        wait_for_end_of_input();
    }
}

/* 64 GiB, with pointers on only three pages. */
SCRUBBED(sparse)
{
    const size_t size = (size_t)64 << 30;
    void **words = map(size, MAP_PRIVATE | MAP_NORESERVE, -1);
    for (size_t i = 0; i < 3; i++)
        words[i * (size / sizeof *words - 1) / 2] = reachable(1000);
    announce();
    wait_for_end_of_input();
}

/* Blocks that are never written must not become resident by being cleared. */
SCRUBBED(unwritten)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    for (size_t i = 0; i < 1000; i++)
        global[i] = reachable(i % 10 ? 60000 : 2 * MIB);
}

SCENARIOS(SCENARIO(usable_size), SCENARIO(guard_region), SCENARIO(evicted), SCENARIO(tokenized),
          SCENARIO(before_free_chunk), SCENARIO(shrunk), SCENARIO(neighbours), SCENARIO(reused),
          SCENARIO(joined), SCENARIO(detached), SCENARIO(forked_beside_thread),
          SCENARIO(busy_threads), SCENARIO(sparse), SCENARIO(unwritten), SCENARIO(large_grants),
          SCENARIO(beside_vfork))
