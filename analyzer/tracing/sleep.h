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

/* How long the stopped thread has waited; 0 if it had woken since it was observed. */
uint64_t sleep_length_ns(pid_t thread, struct sleep sleep);
