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

extern INTERNAL const struct interpreter_stacks python_stacks;

/* What a look at the stack has found. */
struct mixed_look {
    uint64_t hash;                    /* Of all but the native stack. */
    const struct memo_answer *native; /* NULL if that is not remembered. */
};

HOT uint64_t mixed_hash(const struct unwinder *unwinder, uintptr_t newest_frame, bool is_checked)
{
    return python_hash_frames(~((uint64_t)unwinder->root_node << 32), newest_frame, REC_MAX_DEPTH,
                              is_checked);
}

/* For a hook on Python's allocator. */
HOT struct mixed_look mixed_look(const struct unwinder *unwinder, hook_frame frame)
{
    uint64_t hash = mixed_hash(unwinder, python_top_of_running().frame, false);
    return (struct mixed_look){hash, memo_recall(&unwinder->mixer->memo, frame, NO_CALLEE)};
}

/* NULL unless the stack is remembered. */
HOT struct mixed_entry *mixed_recall(const struct mixer *mixer, struct mixed_look look)
{
    if (unlikely(!look.native))
        return NULL;
    uint64_t key = python_mix(look.hash, look.native->number);
    struct mixed_entry *entry = &mixer->entries[key & mixer->mask];
    return likely(entry->key == key) ? entry : NULL;
}

/* The entry of the stack from the hook's caller outwards. It follows mixed_look, and lasts until
 * the next call. */
struct mixed_entry *mixed_find_after(struct unwinder *unwinder, hook_frame frame,
                                     struct mixed_look look);
