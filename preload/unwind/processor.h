/* All that unwinding knows of the processor. Its header defines:
 *
 *   DWARF_FP, DWARF_SP, DWARF_RETURN   its registers, as unwind tables number them
 *   RETURN_IS_AT_TOP                   whether a return address always lies just below the CFA
 *   SIGNS_RETURNS                      whether one may hold a signature
 *   LIBUNWIND_NAME                     the library that reads its stacks
 *   rule_cfa_words(rule)               see enum rule_kind
 *   rule_return_words(rule)            from the CFA to the return address
 *   rule_fp_words(rule)                from the CFA to the caller's fp; 0 if that is unchanged
 *   hook_caller_sp(frame)              a hook's CFA
 *   without_signature(word)            the address in a saved return address */
#pragma once

#include <ucontext.h>

#include "preload/unwind/eh_frame.h"
#include "preload/unwind/rule.h"

#if defined(__x86_64__)
#include "preload/unwind/processor_x86_64.h"
#else
#include "preload/unwind/processor_aarch64.h"
#endif

/* RULE_COMPLEX if no rule can express the state. */
struct rule processor_rule(const struct frame_state *state);

/* True if the code there returns from a signal handler, for where no table says so. */
bool processor_is_signal_return(uintptr_t address);

/* Where the function given to makecontext will return to. */
uintptr_t processor_planted_return(const mcontext_t *context);

/* False if libunwind's number names no register that a walk needs. */
bool processor_read_register(const mcontext_t *context, unsigned number, uintptr_t *value);

/* Steps through code that has no unwind tables, such as a run time generates. Nothing says that it
 * keeps a frame pointer, so the whole chain is checked before any step is taken. */

/* For the registers of a frame that has no table. Returns the stack pointer of the first caller
 * that has one, or NULL if no sound chain leads there. */
const uintptr_t *frame_pointer_chain_end(const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp);

/* The rule for each frame of such a chain. */
struct rule frame_pointer_rule(void);

/* Makes the context that of the frame's caller, stopped inside its call. */
void frame_pointer_step(mcontext_t *context, const uintptr_t *fp);
