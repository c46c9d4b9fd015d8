#include "preload/unwind/tree.h"

struct directory tree_nodes;
struct id_table tree_branches;

void tree_start(void)
{
    static const uint32_t root_chain[] = {0, REC_NO_FRAME};
    tree_nodes.near[0] = (uintptr_t)root_chain;
}

static uint32_t hash_of_branch(uint32_t node)
{
    const _Atomic uint32_t *word = tree_word(node);
    return id_hash(tree_read(word - 1) - REC_NO_FRAME, tree_read(word));
}

/* A chain is whole before anyone can find it, so a child never meets one that its parent is still
 * writing. */
uint32_t tree_add(struct tree_pen *pen, uint32_t parent, const uint32_t *frames, uint32_t count)
{
    static const struct item_kind words = {REC_CHUNK_NODES, sizeof(uint32_t), REC_NODE_GROUP};
    uint32_t size = (count + 2) * words.size;
    if (!stream_has_room(&pen->chains, size) &&
        !directory_extend(&tree_nodes, &pen->chains, words, count + 2))
        return 0;
    uint32_t *out = stream_end(&pen->chains), first = stream_next_id(&pen->chains, words.size) + 1;
    pen->newest_leaf = first + count - 1;
    *out++ = REC_NO_FRAME + parent;
    while (count > 0)
        *out++ = frames[--count];
    *out = REC_NO_FRAME;
    stream_commit(&pen->chains, size);
    id_table_add(&tree_branches, first, hash_of_branch);
    return first;
}

uint32_t tree_descend(struct tree_pen *pen, uint32_t parent, const uint32_t *frames, uint32_t count)
{
    for (uint32_t node; count > 0 && (node = tree_find(parent, frames[count - 1])); count--)
        parent = node;
    return count > 0 && tree_add(pen, parent, frames, count) ? pen->newest_leaf : parent;
}

bool tree_same_stack(uint32_t node, uint32_t other)
{
    for (; node != other; node = tree_parent(node), other = tree_parent(other))
        if (tree_read(tree_word(node)) != tree_read(tree_word(other)))
            return false;
    return true;
}

bool tree_set_hint(struct tree_pen *pen, uint32_t node, uint32_t hint)
{
    if (!node || node != pen->newest_leaf)
        return false;
    pen->newest_leaf = 0;
    atomic_store_explicit(tree_word(node) + 1, REC_NO_FRAME + hint, memory_order_release);
    return true;
}
