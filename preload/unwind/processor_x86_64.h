/* See processor.h. */
#pragma once

#include "preload/unwind/rule.h"

#define LIBUNWIND_NAME "libunwind-x86_64.so.8"

enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_RETURN = 16 };
enum { RETURN_IS_AT_TOP = true, SIGNS_RETURNS = false };

/* Above a rule's kind are 7 bits of fp_words, negated, and 22 of cfa_words. */
enum { FP_SHIFT = 3, MAX_FP_WORDS = 127, CFA_SHIFT = 10, MAX_CFA_WORDS = (1 << 21) - 1 };

HOT intptr_t rule_cfa_words(struct rule rule)
{
    return (intptr_t)rule.bits >> CFA_SHIFT;
}

HOT intptr_t rule_return_words(struct rule rule)
{
    (void)rule;
    return -1;
}

HOT intptr_t rule_fp_words(struct rule rule)
{
    return -(intptr_t)(rule.bits >> FP_SHIFT & MAX_FP_WORDS);
}

HOT const uintptr_t *hook_caller_sp(hook_frame frame)
{
    return frame + 2;
}

HOT uintptr_t without_signature(uintptr_t word)
{
    return word;
}

/* Those that a call preserves, by their DWARF numbers: rbx, rbp, and r12 to r15. */
#define KEPT_REGISTERS UINT64_C(0xF048)
