/* From one thread to several. Alone, a thread keeps the live total with plain stores, and may
 * record in private memory. Both must end before a second thread records, even one that libc starts
 * without pthread_create. */
#pragma once

#include "preload/count/thread_state.h"

/* Gives the calling thread a thread state; NULL if that fails. */
struct thread_state *threads_admit(void);

/* For when the calling thread is about to start another, which spares that one a wait. */
void threads_expect_another(void);

/* Takes the lock once the recording's only thread state, if it is another thread's, is outside the
 * hooks. It stays out until threads_unlock. A thread that is stuck inside is waited for only so
 * long. */
void threads_lock_alone(void);
void threads_unlock(void);

/* While the gate is closed, threads spend nearly all their time outside the hooks. */
void threads_close_gate(bool is_closed);

/* A thread calls this just after marking itself busy. True if it had to wait, for threads_unlock or
 * at the gate. */
bool threads_give_way(struct thread_state *self);
bool threads_may_be_wanted(void); /* If not, that would return false at once. */

void threads_after_fork(void);

void threads_describe(struct process_layout *layout);
