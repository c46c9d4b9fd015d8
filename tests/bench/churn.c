/* Heaps that are hard on a profiler's tables. Usage: churn sharing|large|medium COUNT
 * Every block comes from new_block(), so that its count can be checked. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_THREADS = 2560,
    PATH_BITS = 8,
    SHARED_SLOTS = 1 << 15,
    CALLS_PER_THREAD = 50000,
    CALLS_PER_TURN = 100,
    LARGE_BLOCKS = 400,
};

static void *_Atomic slots[SHARED_SLOTS];
static pthread_barrier_t turn_over;

__attribute__((noinline)) static void *new_block(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return block;
}

/* Each bit of the path picks a call site. The operands keep the two calls apart. */
__attribute__((noinline)) static void *descend(unsigned path, int bits)
{
    void *block;
    if (bits == 0)
        return new_block(64);
    if (path & 1) {
        block = descend(path / 2, bits - 1);
        __asm__ volatile("" ::"i"(1));
    } else {
        block = descend(path / 2, bits - 1);
        __asm__ volatile("" ::"i"(0));
    }
    return block;
}

/* The barrier makes all the threads take turns, however few the cores. */
static void *swap_blocks(void *seed)
{
    unsigned state = *(unsigned *)seed;
    for (int call = 1; call <= CALLS_PER_THREAD; call++) {
        void *block = descend((unsigned)rand_r(&state), PATH_BITS);
        free(atomic_exchange(&slots[rand_r(&state) % SHARED_SLOTS], block));
        if (call % CALLS_PER_TURN == 0)
            pthread_barrier_wait(&turn_over);
    }
    return NULL;
}

static void share_among(unsigned count)
{
    static pthread_t threads[MOST_THREADS];
    static unsigned seeds[MOST_THREADS];
    pthread_barrier_init(&turn_over, NULL, count);
    for (unsigned i = 0; i < count; i++) {
        seeds[i] = i;
        if (pthread_create(&threads[i], NULL, swap_blocks, &seeds[i]))
            abort();
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void replace_large_blocks(long calls)
{
    unsigned state = 1;
    for (long call = 0; call < calls; call++) {
        int slot = rand_r(&state) % LARGE_BLOCKS;
        free(slots[slot]);
        slots[slot] = new_block((64 << 10) + (size_t)rand_r(&state) % (4 << 20));
    }
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? atol(argv[2]) : 0;
    if (count < 1)
        return 2;
    if (!strcmp(argv[1], "sharing") && count <= MOST_THREADS)
        share_among((unsigned)count);
    else if (!strcmp(argv[1], "large"))
        replace_large_blocks(count);
    else if (!strcmp(argv[1], "medium"))
        for (long i = 0; i < count; i++)
            slots[0] = new_block(20000);
    else
        return 2;
    return 0;
}
