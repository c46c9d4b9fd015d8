/* Threads that swap blocks through shared slots, so most are freed by a thread that did not make
 * them. Usage: exchange THREADS ROUNDS; with 0 rounds it runs until stdin ends.
 * It prints its totals, and bounds on the peak from counts kept just inside and outside the calls.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLOTS = 512, MAX_THREADS = 64 };

struct bound {
    _Atomic long live, peak;
};

static _Atomic(long *) slots[SLOTS];
static _Atomic long allocations, allocated_bytes;
static _Atomic int stops;
static struct bound below, above;
static long rounds;

static void add(struct bound *bound, long bytes)
{
    long live = atomic_fetch_add(&bound->live, bytes) + bytes;
    for (long peak = bound->peak; live > peak;)
        if (atomic_compare_exchange_weak(&bound->peak, &peak, live))
            break;
}

__attribute__((noinline)) static long *make_block(long size)
{
    add(&above, size);
    long *block = malloc((size_t)size);
    add(&below, size);
    allocations++;
    allocated_bytes += size;
    *block = size;
    return block;
}

static void *work(void *seed)
{
    unsigned state = (unsigned)(size_t)seed;
    for (long round = 0; rounds ? round < rounds : !stops; round++) {
        state = state * 1664525 + 1013904223;
        long size = 8 + (state >> 8) % (state % 1000 == 0 ? 200000 : 2000);
        long *old = atomic_exchange(&slots[state >> 23], make_block(size));
        if (old) {
            size = *old;
            add(&below, -size);
            free(old);
            add(&above, -size);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    if (rounds == 0) {
        printf("%d\n", (int)getpid());
        for (char byte; read(0, &byte, 1) > 0;)
            continue;
        stops = 1;
    }
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld %ld %ld %ld\n", allocations, allocated_bytes, below.live, below.peak,
           above.peak);
    return 0;
}
