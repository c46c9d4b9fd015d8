/* The frame table: for each return address, its frame in the recording and the rule that finds its
 * caller. Lookups take no lock. Old arrays stay mapped, since a reader may hold one. */
#pragma once

#include "callees.h"
#include "include/recording.h"
#include "preload/unwind/rule.h"

struct known_frame {
    _Atomic uintptr_t key; /* See frame_key; 0 in an empty place. */
    uint32_t id;
    struct rule rule;
};

struct frame_table {
    uint32_t mask, count;
    alignas(16) struct known_frame places[];
};

extern INTERNAL _Atomic(struct frame_table *) frame_table;

bool frames_start(void);

enum { KEY_CALLEE_SHIFT = 52 };

/* A return address has a frame for each allocation function that it is seen to call. */
HOT uintptr_t frame_key(uintptr_t return_address, enum callee callee)
{
    return return_address | (uintptr_t)callee << KEY_CALLEE_SHIFT;
}

HOT uintptr_t frame_key_address(uintptr_t key)
{
    return key % ((uintptr_t)1 << KEY_CALLEE_SHIFT);
}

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
const struct known_frame *frames_add(uintptr_t key);

HOT const struct known_frame *frames_find(uintptr_t key)
{
    const struct known_frame *frame = frames_lookup(key);
    return likely(frame) ? frame : frames_add(key);
}

/* The ids of frames that are no code; 0 when room has run out. */
uint32_t frames_note(const char *text);
uint32_t frames_region(const char *name);
uint32_t frames_source(struct rec_source source);

/* This is no frame, but is likewise recorded only once. */
void frames_leak_rule(const char *line);

/* The loader has freed this link map: nothing known of its addresses holds any longer. */
void frames_forget_module(uintptr_t link_map);
