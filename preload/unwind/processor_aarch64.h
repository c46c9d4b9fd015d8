/* See processor.h. */
#pragma once

#include "preload/unwind/rule.h"

#define LIBUNWIND_NAME "libunwind-aarch64.so.8"

enum { DWARF_FP = 29, DWARF_RETURN = 30, DWARF_SP = 31 };
enum { RETURN_IS_AT_TOP = false, SIGNS_RETURNS = true };

/* gcc saves the return address near the bottom of a frame, and clang near its top, so a rule counts
 * from either end. Above its kind are 2 bits for how far below that address fp is saved, one for
 * the end, 6 for the distance from there, and 20 of cfa_words. */
enum {
    GAP_SHIFT = 3,
    MAX_GAP_WORDS = 3,
    COUNTS_FROM_BOTTOM = 1 << 5,
    DISTANCE_SHIFT = 6,
    MAX_DISTANCE_WORDS = 63,
    CFA_SHIFT = 12,
    MAX_CFA_WORDS = (1 << 20) - 1,
};

HOT intptr_t rule_cfa_words(struct rule rule)
{
    return (uint32_t)rule.bits >> CFA_SHIFT;
}

HOT intptr_t rule_return_words(struct rule rule)
{
    intptr_t distance = rule.bits >> DISTANCE_SHIFT & MAX_DISTANCE_WORDS;
    return rule.bits & COUNTS_FROM_BOTTOM ? distance - rule_cfa_words(rule) : -distance;
}

HOT intptr_t rule_fp_words(struct rule rule)
{
    intptr_t gap = rule.bits >> GAP_SHIFT & MAX_GAP_WORDS;
    return gap ? rule_return_words(rule) - gap : 0;
}

HOT const uintptr_t *hook_caller_sp(hook_frame frame)
{
    return (const uintptr_t *)frame[2];
}

/* This is xpaclri, which does nothing on a processor that cannot sign. */
HOT uintptr_t without_signature(uintptr_t word)
{
    register uintptr_t link __asm__("x30") = word;
    __asm__("hint 7" : "+r"(link));
    return link;
}

/* Those that a call preserves, by their DWARF numbers: x19 to x29. */
#define KEPT_REGISTERS UINT64_C(0x3FF80000)
