/* The tree of stacks, shared by all threads and only ever added to, with no lock.
 * The recording holds each node's parent and frame. The links that find a child are private: the
 * children of a node form a binary tree, steered by the bits of a hash of their frames. */
#pragma once

#include "preload/record/ledger.h"

enum { MAX_NODE_CHUNKS = 1 << 18 };

/* In `child`: the node has no children, and the rest is the first thread's row for it. */
#define LINK_IS_ROW (UINT32_C(1) << 31)

struct links {
    uint32_t frame;
    _Atomic uint32_t child, sibling[2];
};

extern INTERNAL struct links *stack_links[MAX_NODE_CHUNKS];

HOT struct links *links_of(uint32_t node)
{
    return stack_links[node / REC_NODES_PER_CHUNK] + node % REC_NODES_PER_CHUNK;
}

/* Puts a new node at `place`, which held `seen`. Returns 0 if another thread got there first. */
uint32_t stacks_add(struct writer *self, uint32_t parent, uint32_t frame, _Atomic uint32_t *place,
                    uint32_t seen);

/* The stack of `frame` called from `parent`. When room has run out, it is `parent`. */
HOT uint32_t stacks_child(struct writer *self, uint32_t parent, uint32_t frame)
{
    _Atomic uint32_t *place = &links_of(parent)->child;
    uint32_t steering = frame * 0x9E3779B1U;
    for (;;) {
        uint32_t node = atomic_load_explicit(place, memory_order_acquire);
        if (unlikely((int32_t)node <= 0)) {
            node = stacks_add(self, parent, frame, place, node);
            if (likely(node))
                return node;
            if (recorder.status != RECORDING)
                return parent;
            continue;
        }
        struct links *links = links_of(node);
        if (links->frame == frame)
            return node;
        place = &links->sibling[steering >> 31];
        steering <<= 1;
    }
}

uint32_t stacks_find_row(struct writer *self, uint32_t node);

/* The calling thread's row for its allocations from the node, or 0. */
HOT uint32_t stacks_row(struct writer *self, uint32_t node)
{
    if (node == self->recent_node && likely(node))
        return self->recent_row;
    uint32_t child = atomic_load_explicit(&links_of(node)->child, memory_order_relaxed);
    uint32_t row = child - LINK_IS_ROW;
    if (self->thread != REC_THREAD_FIRST || child < LINK_IS_ROW + recorder.first_own_row)
        row = stacks_find_row(self, node);
    self->recent_node = node;
    self->recent_row = row;
    return row;
}
