/* Drives the recorder's concurrent parts from many threads, for ThreadSanitizer. That has its own
 * malloc, so this is linked with the recorder less its hooks, and makes the hooks' calls itself. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "preload/calls/general.h"
#include "preload/calls/pipeline.h"
#include "preload/process/feature.h"
#include "preload/process/start.h"

enum { THREADS = 8, WAVES = 3, ROUNDS = 6000, SLOTS = 256, BLOCK_SPAN = 8192, MAX_SIZE = 5000 };

static _Atomic uintptr_t slots[SLOTS], next_address = (uintptr_t)1 << 40;
static _Atomic int64_t made;
static pthread_barrier_t all_have_states;

__attribute__((noinline)) static uintptr_t make_block(uint64_t size)
{
    uintptr_t address = atomic_fetch_add(&next_address, BLOCK_SPAN);
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    finish_allocation(self, (void *)address, size, HOOK_FRAME, CALLEE_malloc);
    made++;
    return address;
}

static void drop_block(uintptr_t address)
{
    struct release release = begin_release((void *)address, HOOK_FRAME);
    finish_release(&release, HOOK_FRAME);
}

/* Each bit of the path picks one of two calls, so threads race to add the same new stacks. */
__attribute__((noinline)) static uintptr_t descend(unsigned path, uint64_t size)
{
    volatile uintptr_t left = 0, right = 0;
    if (path <= 1)
        return make_block(size);
    if (path & 1)
        left = descend(path >> 1, size);
    else
        right = descend(path >> 1, size);
    return left + right;
}

static void *work(void *seed)
{
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int round = 0; round < ROUNDS; round++) {
        /* The sanitizer cannot see the order that the kernel gives to a thread's death, so a
         * thread's state is reused only by the next wave, after a join. */
        if (round == 1)
            pthread_barrier_wait(&all_have_states);
        state = state * 1664525 + 1013904223;
        uintptr_t old =
            atomic_exchange(&slots[state >> 24], descend(state >> 12 & 1023, state % MAX_SIZE));
        if (old)
            drop_block(old);
    }
    return NULL;
}

int main(void)
{
    pthread_barrier_init(&all_have_states, NULL, THREADS);
    for (uintptr_t wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work, (void *)(wave * THREADS + i));
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < SLOTS; i++)
        drop_block(slots[i]);
    printf("%" PRId64 " %" PRId64 "\n", made, thread_states_live_bytes());
    return 0;
}

/* These replace hooks/features.c, so that the recorder starts without any optional feature. */
const struct feature *const features[] = {NULL};

void hooks_connect(bool is_recording)
{
    if (is_recording)
        pipeline_start();
}
