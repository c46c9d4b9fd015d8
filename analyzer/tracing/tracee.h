/* Since when a thread has been waiting for epoll. The kernel does not keep what is left of that
 * time-out when the wait is interrupted, but its scheduler knows when the thread last ran. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "address_range.h"
#include "analyzer/tracing/registers.h"

struct sleep {
    uint64_t since_ns; /* Monotonic, and never too early; 0 if unknown. */
    long switches;     /* How often the thread had gone to sleep. */
};

/* Call it just before the thread is stopped. */
struct sleep sleep_observe(pid_t thread);

/* Call it once the thread has stopped. It forgets the sleep if the thread had woken meanwhile. */
void sleep_confirm(pid_t thread, struct sleep *sleep);

uint64_t sleep_length_ns(const struct sleep *sleep);

/* One thread of another process, stopped so that it notices nothing. If this process dies, the
 * kernel lets the thread run on. Only the thread that seized it may make the other calls. */

enum tracee_state { TRACEE_RUNS, TRACEE_STOPPED, TRACEE_GONE };

struct tracee {
    pid_t thread;
    enum tracee_state state;
    struct registers registers; /* While it is stopped. */
    struct address_range libc;  /* Only code there is known not to use a call's arguments again. */
    struct sleep sleep;
};

/* Returns 0, having asked it to stop; or an errno. */
int tracee_seize(struct tracee *tracee, pid_t thread, struct address_range libc);

/* Waits until it has stopped or gone, or for the monotonic time. Its signals are delivered. */
enum tracee_state tracee_await(struct tracee *tracee, uint64_t until_ns);

/* Takes the time that it has waited so far off its time-out. The next two do that as well. */
void tracee_shorten_wait(struct tracee *tracee);
void tracee_continue(struct tracee *tracee);
void tracee_ask_to_stop(struct tracee *tracee);

/* One that has not stopped is let go only when this process ends. */
void tracee_release(struct tracee *tracee);
