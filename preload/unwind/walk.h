/* The fast unwinder. */
#pragma once

#include "preload/unwind/unwind.h"

/* What it remembers of a thread's last stack. NULL when memory has run out. */
struct last_walk *last_walk_new(void);
void last_walk_forget(struct last_walk *last);
struct checks last_walk_checks(const struct last_walk *last);

/* Those of the walk that has just ended, unless it was left to libunwind. */
void last_walk_positions(const struct last_walk *last, struct positions *positions);

/* It passes what it cannot do to libunwind_walk. */
uint32_t walk(struct unwinder *unwinder, hook_frame frame);

/* False if only plain calls lead from the hook's frame out to `outer`, with no signal between. */
bool walk_may_meet_signal(hook_frame frame, hook_frame outer);
