/* --python: stacks with Python's frames among the native ones.
 *
 * Which native stack it is comes from a memo, and a hash of 64 bits over that and the instruction
 * of each Python frame then finds the node. Only a pair that is new has its frames interleaved. */
#pragma once

#include "preload/python/stack.h"
#include "preload/unwind/unwind.h"

struct mixed_entry {
    uint64_t key;
    uint32_t id;  /* A node; or a frame, since Python's instructions share the table. */
    uint32_t row; /* For the caller to keep a row of the node in. It starts as 0. */
};

/* One thread's. */
struct mixer {
    /* An answer's number is a native node; its pointer is NULL if the interpreter has no part. */
    struct memo memo;
    struct mixed_entry *entries;
    uint32_t mask, misses;
    struct mixing *scratch;
};

/* Gives the unwinder a mixer. False when memory has run out. */
bool mixed_prepare(struct unwinder *unwinder);

/* Of all but the native stack. */
HOT uint64_t mixed_hash(const struct unwinder *unwinder, uintptr_t newest_frame)
{
    return python_hash_frames(~((uint64_t)unwinder->root_node << 32), newest_frame, REC_MAX_DEPTH);
}

/* For a thread that holds the GIL. NULL unless the stack is remembered. */
HOT struct mixed_entry *mixed_recall(const struct unwinder *unwinder, hook_frame frame)
{
    const struct mixer *mixer = unwinder->mixer;
    uint64_t hash = mixed_hash(unwinder, python_top_of_running().frame);
    const struct memo_answer *native = memo_recall(&mixer->memo, frame);
    if (unlikely(!native))
        return NULL;
    uint64_t key = python_mix(hash, native->number);
    struct mixed_entry *entry = &mixer->entries[key & mixer->mask];
    return likely(entry->key == key) ? entry : NULL;
}

/* The entry of the stack from the hook's caller outwards. It lasts until the next call. */
struct mixed_entry *mixed_find(struct unwinder *unwinder, hook_frame frame);
