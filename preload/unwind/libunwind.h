/* The general unwinder. libunwind is loaded privately, so that its _Unwind functions displace no
 * one's, and sees the process only through our accessors, so that it takes none of the loader's
 * locks and reads nothing unchecked. It runs under the lock, on a stack of its own. */
#pragma once

#include "preload/unwind/unwind.h"
#include "process_layout.h"

/* Calls the loader, so not from inside it. Until then, stacks that need libunwind are cut. */
void libunwind_load(void);
bool libunwind_is_loaded(void);

/* True if every stack needs it. */
bool libunwind_is_needed_throughout(void);

uint32_t libunwind_walk(struct unwinder *unwinder, hook_frame frame);

/* Fills in the stack pointer and kept registers of the hook's caller, or of the one that lies up to
 * `libc_frames` frames of libc's further out. Leaves them if it cannot. */
void libunwind_find_caller(hook_frame frame, unsigned libc_frames, struct ending_thread *caller);

/* libunwind has locks of its own, which a child must not inherit. */
void libunwind_before_fork(void);
void libunwind_after_fork(bool in_child);
