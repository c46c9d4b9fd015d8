/* Selections whose own peak is not at the moment of the process's. */
#include <pthread.h>

#include "massline.h"
#include "scenario.h"

ALLOCATOR(first_test)
ALLOCATOR(second_test)
ALLOCATOR(in_a_loop)
ALLOCATOR(in_batches)
ALLOCATOR(in_a_region)
ALLOCATOR(in_a_thread)

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "two_tests");
    in_a_thread(3000);
    return unused;
}

int main(void)
{
    free(first_test(200 * MIB));
    free(second_test(80 * MIB));
    for (int i = 0; i < 5000; i++)
        free(in_a_loop(MIB));
    for (int round = 0; round < 1000; round++) {
        void *blocks[4];
        for (int i = 0; i < 4; i++)
            blocks[i] = in_batches(1000);
        for (int i = 0; i < 4; i++)
            free(blocks[i]);
    }
    massline_enter_region("first_test");
    in_a_region(2000);
    massline_leave_region();
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
