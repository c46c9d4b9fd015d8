/* The frame table: for each return address, its frame in the recording and the rule that finds its
 * caller. Lookups take no lock. Old arrays stay mapped, since a reader may hold one. */
#pragma once

#include "preload/system/basics.h"
#include "preload/unwind/eh_frame.h"

/* The CFA is the stack pointer before the call; the return address lies just below it. */
enum rule_kind {
    RULE_FROM_SP,   /* CFA = rsp + cfa_words */
    RULE_FROM_BP,   /* CFA = rbp + cfa_words */
    RULE_REALIGNED, /* CFA = *(rbp + cfa_words), and the caller's rbp = *rbp */
    RULE_OUTERMOST,
    RULE_NO_TABLE,
    RULE_SIGNAL, /* This kind and the next are for libunwind. */
    RULE_COMPLEX,
};

/* One word, which compilers unpack better than bit-fields: 22 bits of cfa_words, 7 of bp_words
 * negated, and the kind. The caller's rbp is saved bp_words from the CFA; 0 if it is unchanged. */
struct rule {
    int32_t bits;
};

enum { MAX_CFA_WORDS = (1 << 21) - 1, MAX_BP_WORDS = 127 };

static inline struct rule rule_make(enum rule_kind kind, int cfa_words, int bp_words)
{
    return (struct rule){cfa_words * 1024 + -bp_words * 8 + (int)kind};
}

HOT enum rule_kind rule_kind(struct rule rule)
{
    return (enum rule_kind)(rule.bits & 7);
}

HOT intptr_t rule_cfa_words(struct rule rule)
{
    return (intptr_t)rule.bits >> 10;
}

HOT intptr_t rule_bp_words(struct rule rule)
{
    return -(intptr_t)(rule.bits >> 3 & MAX_BP_WORDS);
}

struct known_frame {
    _Atomic uintptr_t key; /* The return address; 0 in an empty place. */
    uint32_t id;
    struct rule rule;
};

struct frame_table {
    uint32_t mask, count;
    alignas(16) struct known_frame places[];
};

extern INTERNAL _Atomic(struct frame_table *) frame_table;

bool frames_start(void);

/* Each step of a walk waits for this, so it is kept short. Libraries of one layout may crowd a part
 * of the table with it, which the stride then leaves. */
HOT size_t frame_first_place(uintptr_t key)
{
    return key ^ key >> 12;
}

/* Odd, so that a search reaches every place. */
HOT size_t frame_stride(uintptr_t key)
{
    return key * 0x9E3779B97F4A7C15U >> 40 | 1;
}

/* Returns NULL if the table lacks the key. */
HOT const struct known_frame *frames_lookup(uintptr_t key)
{
    const struct frame_table *table = atomic_load_explicit(&frame_table, memory_order_acquire);
    for (size_t at = frame_first_place(key);; at += frame_stride(key)) {
        const struct known_frame *place = &table->places[at & table->mask];
        uintptr_t found = atomic_load_explicit(&place->key, memory_order_acquire);
        if (likely(found == key))
            return place;
        if (!found)
            return NULL;
    }
}

/* Never NULL: when room has run out, or the address is no address, the frame's id is 0. */
const struct known_frame *frames_add(uintptr_t return_address);

HOT const struct known_frame *frames_find(uintptr_t return_address)
{
    const struct known_frame *frame = frames_lookup(return_address);
    return likely(frame) ? frame : frames_add(return_address);
}

/* The ids of frames that are no code; 0 when room has run out. */
uint32_t frames_note(const char *text);
uint32_t frames_region(const char *name);

/* The loader has freed this link map: nothing known of its addresses holds any longer. */
void frames_forget_module(uintptr_t link_map);

/* Defined for each processor: the rule for the call at the address. */
struct rule rule_from_fde(const struct fde *fde, uintptr_t address);
