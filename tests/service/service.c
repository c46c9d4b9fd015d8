/* A stand-in for a service. It prints its id, then obeys one line at a time, and echoes each:
 *
 *   cache N, queue N  hold N more KiB, all resident, from the function of that name
 *   sessions N        hold N more blocks of 64 KiB, untouched
 *   drop              free the queue
 *   fork N            start a worker that holds N KiB; prints its id before the echo
 *   churn N           start N threads that allocate and free for ever
 *   stacks N          hold a block from each of 2^N stacks
 *   generated         allocate from code that lies in no file
 *   exec              start afresh
 *   flood             take memory until it is killed */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

enum { MOST_QUEUED = 1000 };

static void *volatile kept;
static void *queue[MOST_QUEUED];
static int queued;

static void touch(volatile char *block, size_t size)
{
    for (size_t i = 0; i < size; i += 1024)
        block[i] = 1;
}

static OWN_FRAME void fill_cache(size_t size)
{
    touch(kept = malloc(size), size);
}

static OWN_FRAME void fill_queue(size_t size)
{
    touch(queue[queued++] = malloc(size), size);
}

static OWN_FRAME void open_sessions(size_t count)
{
    while (count-- > 0)
        kept = malloc(64 << 10);
}

static OWN_FRAME void serve_client(size_t size)
{
    touch(kept = malloc(size), size);
}

static OWN_FRAME void *churn(void *unused)
{
    for (unsigned turn = 1;; turn++) {
        void *volatile block = malloc(100);
        free(block);
        if (turn % 64 == 0)
            usleep(100);
    }
    return unused;
}

static void go_left(unsigned path, int depth);
static void go_right(unsigned path, int depth);

static OWN_FRAME void descend(unsigned path, int depth)
{
    if (depth == 0)
        kept = malloc(path);
    else
        (path % 2 ? go_left : go_right)(path / 2, depth - 1);
}

static OWN_FRAME void go_left(unsigned path, int depth)
{
    descend(path, depth);
}

static OWN_FRAME void go_right(unsigned path, int depth)
{
    descend(path, depth);
    kept = NULL;
}

static void call_from_generated_code(void)
{
#ifdef __x86_64__
    /* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xE5, 0xFF, 0xD6, 0x5D, 0xC3};
#else
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], #16; ret */
    static const unsigned code[] = {0xA9BF7BFD, 0x910003FD, 0xD63F0020, 0xA8C17BFD, 0xD65F03C0};
#endif
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    kept = ((void *(*)(size_t, void *(*)(size_t)))page)(777777, malloc);
}

static void start_worker(size_t size)
{
    int ready[2];
    if (pipe(ready) != 0)
        exit(1);
    pid_t pid = fork();
    if (pid == 0) {
        serve_client(size);
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    if (read(ready[0], &(char){0}, 1) != 0)
        exit(1);
    close(ready[0]);
    printf("%d\n", (int)pid);
}

int main(void)
{
    signal(SIGCHLD, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", (int)getpid());
    for (char line[64]; fgets(line, sizeof line, stdin); fputs(line, stdout)) {
        size_t number = strtoul(line + strcspn(line, " "), NULL, 10);
        if (!strncmp(line, "cache", 5))
            fill_cache(number << 10);
        if (!strncmp(line, "queue", 5))
            fill_queue(number << 10);
        while (!strncmp(line, "drop", 4) && queued > 0)
            free(queue[--queued]);
        if (!strncmp(line, "sessions", 8))
            open_sessions(number);
        if (!strncmp(line, "fork", 4))
            start_worker(number << 10);
        for (size_t i = 0; !strncmp(line, "churn", 5) && i < number; i++)
            pthread_create(&(pthread_t){0}, NULL, churn, NULL);
        for (unsigned path = 0; !strncmp(line, "stacks", 6) && path < 1U << number; path++)
            descend(path + (100U << number), (int)number);
        if (!strncmp(line, "generated", 9))
            call_from_generated_code();
        if (!strncmp(line, "exec", 4))
            execl("/proc/self/exe", "reborn", (char *)NULL);
        while (!strncmp(line, "flood", 5))
            fill_cache(1 << 20);
    }
    return 0;
}
