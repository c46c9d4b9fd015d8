/* One thread of another process, stopped so that it notices nothing. If this process dies, the
 * kernel lets the thread run on. Only the thread that seized it may make the other calls.
 *
 * While the main thread is traced, the kernel queues signals to the process that it would otherwise
 * discard, such as SIGCHLD. One of those can cut short the call of a thread that is not traced. So
 * the main thread is held for as little of that time as can be. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "analyzer/tracing/blocking_call.h"

enum tracee_state { TRACEE_RUNS, TRACEE_STOPPED, TRACEE_GONE };

/* The status of a stop at a system call's entry or exit. */
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct tracee {
    pid_t thread;
    enum tracee_state state;
    struct registers registers; /* While it is stopped. */
    struct address_range libc;
    struct observation observation;
    struct blocking_call blocking;
    /* How far it is with the rest of an unfinished call. */
    enum { REST_NONE, REST_BEFORE_ENTRY, REST_IN_KERNEL, REST_RETURNED } rest;
    bool is_released;
    pid_t stands_in_for; /* The thread whose vfork child this is, or 0. */
};

/* Returns 0, having asked it to stop; or an errno. */
int tracee_seize(struct tracee *tracee, pid_t thread, struct address_range libc);

/* Waits until it has stopped or gone, or for the monotonic time. Its signals are delivered. */
enum tracee_state tracee_await(struct tracee *tracee, uint64_t until_ns);

/* Takes the time that it has waited so far off its time-out. Resuming it does that as well. */
void tracee_shorten_wait(struct tracee *tracee);
void tracee_continue(struct tracee *tracee);
void tracee_ask_to_stop(struct tracee *tracee);

/* Lets it go. One that has yet to stop, or whose call is unfinished (blocking_call.h), stays traced
 * and is "followed": it moves on only while tracees_follow is called. It can be seized again. */
void tracee_release(struct tracee *tracee);

enum following { WHILE_ANY_IS_LEFT, EVEN_WITH_NONE };

/* Sees to those that are followed, until the descriptor (which may be -1) can be read or the
 * monotonic time has come. True if some are left. SIGCHLD must be blocked. */
bool tracees_follow(enum following how, int descriptor, uint64_t until_ns);

/* The last time, up to `limit_ns`, at which the call of one that is followed times out; or 0. */
uint64_t tracees_last_deadline_ns(uint64_t limit_ns);

/* Lets them go with what their calls have done so far. */
void tracees_abandon(void);

/* True if a thread's call has been found unfinished, so that this process must not simply die. */
bool tracees_need_following(void);

/* The signal that has killed a traced thread, or 0. */
int tracees_fatal_signal(void);
