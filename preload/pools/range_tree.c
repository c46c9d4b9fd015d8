#include "preload/pools/range_tree.h"

#include <string.h>

#include "preload/os/memory.h"

static struct pool_range *newest, *unused;

struct pool_range *pool_range_new(void)
{
    enum { BATCH = 256 };
    struct pool_range *batch = unused ? NULL : memory_take(BATCH * sizeof *batch);
    for (size_t i = BATCH; batch && i-- > 0;) {
        batch[i].piece.older = newest ? &newest->piece : NULL;
        keep_order();
        pool_range_free(newest = &batch[i]);
    }
    struct pool_range *range = unused;
    if (range) {
        unused = range->next;
        range->next = NULL;
    }
    return range;
}

void pool_range_free(struct pool_range *range)
{
    /* The list of all ranges must hold at every instant, so its link is not written again. */
    memset((char *)range + offsetof(struct pool_range, piece.start), 0,
           sizeof *range - offsetof(struct pool_range, piece.start));
    range->next = unused;
    unused = range;
}

void pool_ranges_unlink_all(void (*visit)(struct pool_range *range))
{
    unused = NULL;
    for (struct pool_range *range = newest; range;
         range = (struct pool_range *)range->piece.older) {
        range->inside = NULL;
        range->previous = range->next = NULL;
        if (range->use == RANGE_IS_UNUSED)
            pool_range_free(range);
    }
    for (struct pool_range *range = newest; range; range = (struct pool_range *)range->piece.older)
        if (range->use != RANGE_IS_UNUSED)
            visit(range);
}

struct pool_range *pool_range_of(struct treap_node *node)
{
    return node ? (struct pool_range *)((char *)node - offsetof(struct pool_range, node)) : NULL;
}

struct pool_range *range_tree_up_to(struct treap_node *tree, uintptr_t address)
{
    return pool_range_of(treap_up_to(tree, address));
}

void range_tree_add(struct treap_node **tree, struct pool_range *range)
{
    range->node.key = range->piece.start;
    treap_add(tree, &range->node);
}

void range_tree_remove(struct treap_node **tree, const struct pool_range *range)
{
    treap_remove(tree, &range->node);
}

void range_tree_describe(struct process_layout *layout)
{
    layout->pieces = (uintptr_t)&newest;
}

void range_tree_forget_all(void)
{
    newest = unused = NULL;
}
