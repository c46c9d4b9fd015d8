/* Makes each kind of hooked call on a painted stack, and prints how much of that it used. */
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "sandboxes.h"

enum { STACK_BYTES = 64 << 10, PAINT = 0xA5 };

static unsigned char *stack;
static char *const no_words[] = {"true", NULL};

static void *idle(void *unused)
{
    return unused;
}

static void allocating(void)
{
    for (int i = 0; i < 100000; i++)
        free(keep(realloc(keep(calloc(1, 1 + i % 5000)), 100)));
    keep(malloc(2 * MIB));
    keep(aligned_alloc(64, 64));
}

static void failing(void)
{
    keep(malloc((size_t)1 << 60));
}

static void mapping(void)
{
    munmap(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB);
}

static void execing(void)
{
    execl("/bin/true", "true", (char *)NULL);
}

static void searching(void)
{
    execvp("true", no_words);
}

static void spawning(void)
{
    pid_t child;
    posix_spawn(&child, "/bin/true", NULL, NULL, no_words, environ);
    waitpid(child, NULL, 0);
}

static void threading(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
}

static void forking(void)
{
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

static void unloading(void)
{
    dlclose(dlopen("libc.so.6", RTLD_NOW));
}

static void locking(void)
{
    mlockall(MCL_CURRENT | MCL_ONFAULT);
}

static void confining(void)
{
    forgo_privileges();
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &loose_filter);
    allocating();
}

static void ending(void)
{
    keep(malloc(2 * MIB));
    _exit(0);
}

/* In a child, which starts its recording and gets its file on that stack too. */
static void measure(const char *name, void (*call)(void))
{
    static ucontext_t fiber, outside;
    memset(stack, PAINT, STACK_BYTES);
    int status = -1;
    if (fork() == 0) {
        /* Two processes cannot share a stack. */
        static _Alignas(16) unsigned char unshared[STACK_BYTES];
        unsigned char *used = call == forking ? memcpy(unshared, stack, STACK_BYTES) : stack;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = used, .ss_size = STACK_BYTES};
        fiber.uc_link = &outside;
        makecontext(&fiber, call, 0);
        swapcontext(&outside, &fiber);
        memmove(stack, fiber.uc_stack.ss_sp, STACK_BYTES);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    int unused = 0;
    while (stack[unused] == PAINT)
        unused++;
    printf("%s %d\n", name, STACK_BYTES - unused);
}

#define MEASURE(call) measure(#call, call)

int main(void)
{
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MEASURE(allocating), MEASURE(failing), MEASURE(mapping), MEASURE(execing), MEASURE(searching);
    MEASURE(spawning), MEASURE(threading), MEASURE(forking), MEASURE(unloading), MEASURE(locking);
    MEASURE(confining), MEASURE(ending);
}
