/* Heaps of known make-up, for the estimates of --sample. */
#include <signal.h>
#include <sys/wait.h>

#include "massline.h"
#include "scenario.h"

ALLOCATOR(tiny)
ALLOCATOR(middling)
ALLOCATOR(large)
ALLOCATOR(huge)
ALLOCATOR(even)
ALLOCATOR(odd)
ALLOCATOR(passing)
ALLOCATOR(extra)

/* 4 + 4 + 4 + 8 MiB stay. The first argument adds that many MiB more. */
static void mixed(char **arguments)
{
    for (size_t i = 0; i < 4 * MIB / 32; i++) {
        tiny(32);
        if (i % 128 == 0)
            middling(4096);
        if (i % 2048 == 0)
            large(65536);
        free(passing(100));
    }
    huge(8 * MIB);
    for (size_t i = 0; arguments[0] && i < strtoul(arguments[0], NULL, 10) * 1024; i++)
        extra(1024);
}

/* The pattern repeats every 64 KiB, so a fixed stride of that length would see only one half. */
static void periodic(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 128; i++)
        for (int j = 0; j < 64; j++)
            (j < 32 ? even : odd)(1024);
}

/* A level heap of 8 MiB whose blocks are replaced again and again. */
static void level(char **arguments)
{
    (void)arguments;
    static void *blocks[8192];
    for (size_t i = 0; i < 400000; i++) {
        free(blocks[i % 8192]);
        blocks[i % 8192] = passing(1024);
    }
}

/* 80 MB in large blocks, and then 32 MB in blocks for which the allocator needs more than that. */
static void shifting(char **arguments)
{
    (void)arguments;
    void *blocks[20];
    for (int i = 0; i < 20; i++)
        blocks[i] = huge(4000000);
    for (int i = 0; i < 20; i++)
        free(blocks[i]);
    for (int i = 0; i < 4000000; i++)
        tiny(8);
}

static void killed(char **arguments)
{
    mixed(arguments);
    raise(SIGKILL);
}

static void forks(char **arguments)
{
    huge(8 * MIB);
    if (fork() == 0)
        mixed(arguments);
    wait(NULL);
}

static void waits(char **arguments)
{
    mixed(arguments);
    announce();
    wait_for_end_of_input();
}

static void pauses(char **arguments)
{
    massline_stop();
    huge(8 * MIB);
    massline_start();
    mixed(arguments);
}

static void small(char **arguments)
{
    (void)arguments;
    tiny(5000);
}

SCENARIOS(SCENARIO(mixed), SCENARIO(periodic), SCENARIO(level), SCENARIO(killed), SCENARIO(forks),
          SCENARIO(waits), SCENARIO(small), SCENARIO(shifting), SCENARIO(pauses))
