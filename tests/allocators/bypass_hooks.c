/* Ways to the allocator that pass the exported hooks by, and ways of starting a program. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/wait.h>

#include "scenario.h"

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */
void __libc_free(void *block);    /* NOLINT(bugprone-reserved-identifier) */

ALLOCATOR(plainly)

NOINLINE static void *by_handle(void *(*allocate)(size_t), size_t size)
{
    return keep(allocate(size));
}

NOINLINE static void *by_inner_name(size_t size)
{
    return keep(__libc_malloc(size));
}

static void libc_handle(char **arguments)
{
    (void)arguments;
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(libc, "malloc");
    void (*release)(void *) = (void (*)(void *))dlsym(libc, "free");
    release(plainly(MIB));
    __libc_free(plainly(MIB));
    free(by_handle(allocate, 1000));
    free(by_inner_name(2000));
    by_handle(allocate, 10);
    by_inner_name(20);
}

/* Another namespace has a libc of its own, which knows nothing of the hooks. */
static void other_namespace(char **arguments)
{
    (void)arguments;
    CHECK(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW));
}

/* Calls libc's code at its offsets in the file, which no symbol is needed for. */
static void hidden_calls(char **arguments)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    char *start = (char *)dlsym(libc, "abort") - strtoull(arguments[0], NULL, 16);
    void *(*allocate)(size_t) = (void *(*)(size_t))(start + strtoull(arguments[1], NULL, 16));
    void (*release)(void *) = (void (*)(void *))(start + strtoull(arguments[2], NULL, 16));
    free(by_handle(allocate, 700));
    release(plainly(300));
    plainly(300);
}

static void breaks(char **arguments)
{
    (void)arguments;
    CHECK(sbrk(8 * (intptr_t)MIB) != (void *)-1);
    CHECK(brk((char *)sbrk(0) + 4 * MIB) == 0);
}

static void shows_environment(char **arguments)
{
    (void)arguments;
    plainly(4 * MIB);
    for (char **entry = environ; *entry; entry++)
        puts(*entry);
}

static void no_alignment(char **arguments)
{
    (void)arguments;
    volatile size_t none = 0, too_large = SIZE_MAX / 2 + 2; /* Compilers refuse the constants. */
    free(keep(aligned_alloc(none, 64)));
    free(keep(aligned_alloc(too_large, 64)));
}

static void runs_a_shell(char **arguments)
{
    CHECK(system(arguments[0]) == 0); /* NOLINT(cert-env33-c) */
}

/* Older libraries lack it, and get posix_spawn in its place. */
static void spawns_with_descriptor(char **arguments)
{
    __typeof__(posix_spawn) *spawn = (__typeof__(posix_spawn) *)dlsym(RTLD_DEFAULT, "pidfd_spawn");
    int child;
    CHECK((spawn ? spawn : posix_spawn)(&child, arguments[0], NULL, NULL, arguments,
                                        (char *[]){NULL}) == 0);
    CHECK(wait(NULL) > 0);
}

static void *in_thread(void *unused)
{
    (void)unused;
    return plainly(100);
}

static void threads_arena(char **arguments)
{
    (void)arguments;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (strstr(line, "VmSize"))
            fputs(line, stdout);
}

SCENARIOS(SCENARIO(libc_handle), SCENARIO(other_namespace), SCENARIO(hidden_calls),
          SCENARIO(breaks), SCENARIO(shows_environment), SCENARIO(no_alignment),
          SCENARIO(runs_a_shell), SCENARIO(spawns_with_descriptor), SCENARIO(threads_arena))
