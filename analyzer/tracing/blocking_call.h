/* Undoes what a stop does to a thread that waits in a system call.
 *
 * To the kernel a stop is a signal. It repeats most calls afterwards, but some fail with EINTR,
 * some begin their time-out again, and a transfer that is half done returns short. The first two
 * are mended in the thread's registers. The last needs a tracer: the thread makes the same call
 * again, from the same instruction, for what is left, and is given the sum as its result. So are
 * the time-outs of sockets, which are no argument of the call. Such a call is "unfinished". */
#pragma once

#include "address_range.h"
#include "analyzer/tracing/registers.h"

/* This much below a stopped thread's red zone may hold the arguments of its repeated call. */
enum { CALL_SCRATCH_BYTES = 128 };

/* What must be read while the thread still sleeps, since the stop overwrites it. */
struct observation {
    struct sleeping_call call; /* Its number is -1 if the thread is in none. */
    long switches;             /* How often the thread had gone to sleep. */
    uint64_t deadline_ns;      /* Monotonic, and never too early; 0 if unknown. */
    size_t control_bytes;      /* The room that recvmsg has for control messages. */
};

struct blocking_call {
    struct call call; /* As the program made it. */
    bool is_unfinished;
    uint64_t deadline_ns; /* Monotonic; 0 if there is no time-out to keep. */
    uint64_t done_bytes, total_bytes;
    size_t control_bytes;
};

/* Call it just before the thread is asked to stop. */
struct observation call_observe(pid_t thread);

/* Call it once the thread has stopped. Arguments are only ever changed in `libc`, whose code is
 * known not to use them again. */
struct blocking_call call_examine(pid_t thread, struct registers *registers,
                                  const struct observation *observation, struct address_range libc);

/* For a call that the kernel will repeat: sets its time-out to what is left now. */
void call_shorten_timeout(pid_t thread, struct registers *registers,
                          const struct blocking_call *blocking);

/* The rest are for an unfinished call. `registers` stay those of the stop that interrupted it. */

/* Has the thread ask for what is left once it is resumed. False if that cannot be arranged. */
bool call_resume(pid_t thread, const struct registers *registers, struct blocking_call *blocking);

/* Adds the kernel's answer to that request. The thread's registers then hold the result so far, so
 * that it is right even if the tracer dies. */
void call_add_result(pid_t thread, struct registers *registers, struct blocking_call *blocking,
                     long result);

/* Ends it as a signal's handler would. */
void call_interrupt(pid_t thread, struct registers *registers, struct blocking_call *blocking);
