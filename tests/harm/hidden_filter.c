/* Installs a filter without libc, so that no hook sees it. For x86-64. */
#include <pthread.h>

#include "sandboxes.h"

ALLOCATOR(in_worker)

static void *work(void *unused)
{
    for (int i = 0; i < 200000; i++)
        free(in_worker(100));
    return unused;
}

int main(void)
{
    long result;
    pthread_t thread;
    forgo_privileges();
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(SYS_seccomp), "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&tight_filter)
                     : "rcx", "r11", "memory");
    CHECK(result == 0 && pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_join(thread, NULL);
}
