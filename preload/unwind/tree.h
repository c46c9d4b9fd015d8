/* The tree of stacks, shared by all threads and only ever added to, with no lock. A node's first
 * child is the next word of its chain (see recording.h), and a table finds the other children.
 * Threads that add one stack at the same time may each get a node for it. */
#pragma once

#include "preload/store/id_table.h"

extern INTERNAL struct directory tree_nodes;
extern INTERNAL struct id_table tree_branches;

/* What one thread needs to add to the tree. */
struct tree_pen {
    struct stream chains;
    uint32_t newest_leaf;
};

void tree_start(void);

HOT _Atomic uint32_t *tree_word(uint32_t node)
{
    return (_Atomic uint32_t *)(directory_base(&tree_nodes, node / REC_NODE_GROUP) +
                                (uintptr_t)node * sizeof(uint32_t));
}

HOT uint32_t tree_read(const _Atomic uint32_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static inline uint32_t tree_parent(uint32_t node)
{
    uint32_t before = tree_read(tree_word(node) - 1);
    return before >= REC_NO_FRAME ? before - REC_NO_FRAME : node - 1;
}

/* The stack of `frame` called from `parent`, or 0 if there is none yet. */
HOT uint32_t tree_find(uint32_t parent, uint32_t frame)
{
    if (tree_read(tree_word(parent) + 1) == frame)
        return parent + 1;
    struct id_search search = id_search(&tree_branches, id_hash(parent, frame));
    for (uint32_t node; (node = id_search_next(&search));) {
        const _Atomic uint32_t *word = tree_word(node);
        if (tree_read(word) == frame && tree_read(word - 1) == REC_NO_FRAME + parent)
            return node;
    }
    return 0;
}

/* Adds a chain of frames, given innermost first, below `parent`. Returns the outermost one's node,
 * which the others follow; or 0 when room has run out. */
uint32_t tree_add(struct tree_pen *pen, uint32_t parent, const uint32_t *frames, uint32_t count);

/* Finds or adds them. When room has run out, the stack is as much of it as there is. */
uint32_t tree_descend(struct tree_pen *pen, uint32_t parent, const uint32_t *frames,
                      uint32_t count);

/* True if the two nodes spell the same frames. */
bool tree_same_stack(uint32_t node, uint32_t other);

/* A leaf has room for one id, which only the call that added it may set. 0 if there is none. */
HOT uint32_t tree_hint(uint32_t node)
{
    uint32_t word = atomic_load_explicit(tree_word(node) + 1, memory_order_acquire);
    return word >= REC_NO_FRAME ? word - REC_NO_FRAME : 0;
}

/* False unless the node is the pen's newest leaf, and has no hint yet. */
bool tree_set_hint(struct tree_pen *pen, uint32_t node, uint32_t hint);
