/* Allocates from stacks of awkward shapes, in a random order, so that one stack's stale words lie
 * where the next one's frames are. Usage: stack_shapes ROUNDS|deep|signal */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define FRAME __attribute__((noinline)) static void
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static unsigned state = 1;

static unsigned pick(unsigned count)
{
    state = state * 1664525 + 1013904223;
    return (state >> 16) % count;
}

FRAME descend(int depth);

FRAME allocate(void)
{
    void *block = malloc(16);
    KEEP(block);
    free(block);
}

FRAME plain(int depth)
{
    descend(depth);
    KEEP(0);
}

FRAME twin_of_plain(int depth)
{
    descend(depth);
    KEEP(1);
}

FRAME variable(int depth)
{
    char *room = alloca((size_t)16 * (1 + pick(6)));
    descend(depth);
    KEEP(room);
}

FRAME realigned(int depth)
{
    _Alignas(64) char vector[64];
    char *room = alloca((size_t)16 * (1 + pick(6)));
    KEEP(vector);
    descend(depth);
    KEEP(room);
}

FRAME large(int depth)
{
    char room[300000];
    descend(depth);
    KEEP(room);
}

static int compare(const void *depth, const void *unused)
{
    descend(*(const int *)depth);
    return unused == NULL;
}

FRAME through_libc(int depth)
{
    int pair[2] = {depth, depth};
    qsort(pair, 2, sizeof *pair, compare);
    KEEP(pair);
}

FRAME descend(int depth)
{
    static void (*const shapes[])(int) = {plain,     twin_of_plain, variable,    variable,
                                          realigned, large,         through_libc};
    for (unsigned calls = 1 + pick(2); calls > 0; calls--) {
        if (depth == 0 || pick(4) == 0)
            allocate();
        else
            shapes[pick(sizeof shapes / sizeof *shapes)](depth - 1);
    }
}

FRAME recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1);
    if (depth % 500 == 0)
        allocate();
    KEEP(0);
}

static void on_signal(int number)
{
    descend(number % 3);
    KEEP(0);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "deep") == 0)
        recurse(2000);
    if (argc > 1 && strcmp(argv[1], "signal") == 0) {
        signal(SIGUSR1, on_signal);
        raise(SIGUSR1);
    }
    for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0; rounds > 0; rounds--)
        descend(5);
    return 0;
}
