#include "analyzer/analysis/hops.h"

static uint32_t intern(struct hop_tree *tree, uint64_t key, uint32_t group, struct hop hop)
{
    uint32_t id = id_map_intern(&tree->known, key, (uint32_t)tree->hops.count);
    if (id == tree->hops.count) {
        array_push(&tree->hops, hop);
        array_push(&tree->groups, group);
    }
    return id;
}

uint32_t hop_of_root(struct hop_tree *tree, uint32_t root)
{
    return intern(tree, id_pair(NO_ID, root), NO_ID, (struct hop){NO_ID, root, NO_ID, false});
}

uint32_t hop_onwards(struct hop_tree *tree, uint32_t from, uint32_t group, uint32_t site,
                     bool skips)
{
    const uint32_t skip_bit = UINT32_C(1) << 31;
    if (tree->groups.items[from] == group)
        return from;
    uint64_t key = id_pair(from, group | (skips ? skip_bit : 0));
    uint32_t known = id_map_get(&tree->known, key);
    if (known != NO_ID)
        return known;
    int depth = 0;
    for (uint32_t at = from; at != NO_ID; at = tree->hops.items[at].parent, depth++)
        if (tree->groups.items[at] == group)
            return id_map_intern(&tree->known, key, at);
    const struct hop *last = &tree->hops.items[from];
    if (depth <= MAX_HOPS)
        return intern(tree, key, group, (struct hop){from, last->root, site, skips});
    return id_map_intern(&tree->known, key,
                         intern(tree, id_pair(last->parent, group | skip_bit), group,
                                (struct hop){last->parent, last->root, site, true}));
}

void hop_tree_free(struct hop_tree *tree)
{
    array_free(&tree->hops);
    array_free(&tree->groups);
    id_map_free(&tree->known);
}
