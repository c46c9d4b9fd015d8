/* Since when a thread has been waiting for epoll. The kernel does not keep what is left of that
 * time-out when the wait is interrupted, but its scheduler knows when the thread last ran. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct sleep {
    uint64_t since_ns; /* Monotonic, and never too early; 0 if unknown. */
    long switches;     /* How often the thread had gone to sleep. */
};

/* Call it just before the thread is stopped. */
struct sleep sleep_observe(pid_t thread);

/* Call it once the thread has stopped. It forgets the sleep if the thread had woken meanwhile. */
void sleep_confirm(pid_t thread, struct sleep *sleep);

uint64_t sleep_length_ns(const struct sleep *sleep);
