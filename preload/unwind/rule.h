/* How to find a frame's caller. The CFA is the stack pointer before the call. */
#pragma once

#include "preload/os/basics.h"

enum rule_kind {
    RULE_FROM_SP,   /* CFA = sp + cfa_words */
    RULE_FROM_FP,   /* CFA = fp + cfa_words */
    RULE_REALIGNED, /* CFA = *(fp + cfa_words), and the caller's fp = *fp */
    RULE_OUTERMOST,
    RULE_NO_TABLE,
    RULE_SIGNAL, /* This kind and the next are for libunwind. */
    RULE_COMPLEX,
};

/* One word, which compilers unpack better than bit-fields. The kind is in the lowest three bits;
 * each processor lays out the rest. */
struct rule {
    int32_t bits;
};

static inline struct rule rule_of_kind(enum rule_kind kind)
{
    return (struct rule){kind};
}

HOT enum rule_kind rule_kind(struct rule rule)
{
    return (enum rule_kind)(rule.bits & 7);
}
