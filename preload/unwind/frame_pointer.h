/* Steps through code that has no unwind tables, such as a run time generates. Nothing says that it
 * keeps a frame pointer, so the whole chain is checked before any step is taken. */
#pragma once

#include <ucontext.h>

#include "preload/unwind/rule.h"

/* For the registers of a frame that has no table. Returns the stack pointer of the first caller
 * that has one, or NULL if no sound chain leads there. */
const uintptr_t *frame_pointer_chain_end(const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp);

/* The rule for each frame of such a chain. */
struct rule frame_pointer_rule(void);

/* Makes the context that of the frame's caller, stopped inside its call. */
void frame_pointer_step(mcontext_t *context, const uintptr_t *fp);
