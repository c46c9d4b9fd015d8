/* Pools of the program's own, in blocks, in each other, and outside the heap. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "massline.h"
#include "scenario.h"

#define CARVER(name)                                                                               \
    NOINLINE static char *name(const void *pool, char *at, size_t size)                            \
    {                                                                                              \
        __asm__ volatile("" : : "r"(#name));                                                       \
        massline_pool_alloc(pool, at, size);                                                       \
        return keep(at);                                                                           \
    }

ALLOCATOR(backing)
CARVER(node)
CARVER(text)
CARVER(inner)

static char first, second;
static char *volatile held;

/* The pool is emptied before its block goes, so the peak's height is reached again and again. */
static void carves(char **arguments)
{
    (void)arguments;
    char *block = backing(MIB);
    for (size_t count = 10; count <= 1000; count *= 10) {
        for (size_t i = 0; i < count; i++)
            node(&first, block + 100 * i, 100);
        massline_pool_free(&first, block);
        massline_pool_clear(&first);
    }
    node(&first, block, 100);
    free(block);
}

/* Only a piece is pointed to. */
static void nests(char **arguments)
{
    char *block = backing(4000),
         *outside = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    node(&first, block + 1000, 1000);
    held = inner(&second, block + 1000, 300);
    text(outside, outside, 5000);
    if (arguments[0] && fork() == 0) {
        massline_pool_free(&second, held);
        node(&first, block + 3000, 50);
    }
    wait(NULL);
}

static void misuses(char **arguments)
{
    (void)arguments;
    char *block = held = backing(1000);
    massline_pool_free(&first, block);
    node(&first, block, 100);
    massline_pool_free(&second, block);
    massline_pool_free(&first, block + 1);
    text(&first, block + 50, 100);
    node(&first, block + 900, 200);
    massline_pool_free(&first, NULL);
}

/* Many pools come and go. */
static void *churn(void *argument)
{
    unsigned seed = (unsigned)(size_t)argument;
    for (int round = 0; round < 600; round++) {
        size_t count = 1 + (size_t)rand_r(&seed) % 300;
        char *block = backing(count * 24 + (size_t)round), *pool = (char *)&seed + round * 4096L;
        for (size_t i = 0; i < count; i++)
            node(pool, block + 24 * (round % 2 ? i : count - 1 - i), 24);
        for (size_t i = 0; i < count; i += 1 + (size_t)rand_r(&seed) % 3)
            massline_pool_free(pool, block + 24 * i);
        if (round % 3)
            massline_pool_clear(pool);
        free(block);
    }
    return NULL;
}

static void threads(char **arguments)
{
    (void)arguments;
    pthread_t all[4];
    for (size_t i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, churn, (void *)(i + 1));
    for (size_t i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

SCENARIOS(SCENARIO(carves), SCENARIO(nests), SCENARIO(misuses), SCENARIO(threads))
