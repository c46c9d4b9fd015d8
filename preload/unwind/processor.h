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

#include "preload/unwind/frame_program.h"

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
