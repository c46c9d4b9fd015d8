#include "analyzer/leaks/retainers.h"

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

static uint32_t hop_to_site(struct retainers *retainers, uint32_t from, uint32_t site, bool skips)
{
    const struct blame *blame = retainers->blame;
    uint32_t place = blame_first(blame, blame->profile->sites.items[site].stack).place;
    return hop_onwards(&retainers->tree, from, blame->places[place].function, site, skips);
}

static int larger_first(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int compare_retainers(const void *left, const void *right)
{
    const struct retainer *a = left, *b = right;
    return a->amount.bytes != b->amount.bytes ? larger_first(a->amount.bytes, b->amount.bytes)
                                              : larger_first(b->hop, a->hop);
}

static int compare_roots(const void *left, const void *right)
{
    const struct root_share *a = left, *b = right;
    return a->sole_bytes != b->sole_bytes ? larger_first(a->sole_bytes, b->sole_bytes)
           : a->bytes != b->bytes         ? larger_first(a->bytes, b->bytes)
                                          : larger_first(b->root, a->root);
}

static void rank_roots(struct retainers *retainers, const struct inspection *inspection)
{
    int64_t *bytes = xcalloc(inspection->roots.count, sizeof *bytes);
    for (size_t i = 0; i < retainers->list.count; i++)
        bytes[retainers->tree.hops.items[retainers->list.items[i].hop].root] +=
            retainers->list.items[i].amount.bytes;
    for (uint32_t root = 0; root < inspection->roots.count; root++)
        if (bytes[root] > 0)
            array_push(
                &retainers->roots,
                (struct root_share){root, bytes[root], inspection->roots.items[root].sole_bytes});
    if (retainers->roots.count > 0)
        qsort(retainers->roots.items, retainers->roots.count, sizeof *retainers->roots.items,
              compare_roots);
    free(bytes);
}

struct retainers retainers_build(const struct blame *blame)
{
    struct retainers retainers = {.blame = blame};
    const struct inspection *inspection = blame->profile->inspection;
    if (!inspection)
        return retainers;
    uint32_t *merged = xcalloc(inspection->hops.count, sizeof *merged);
    for (size_t i = 0; i < inspection->hops.count; i++) {
        const struct hop *hop = &inspection->hops.items[i];
        merged[i] = hop->parent == NO_ID
                        ? hop_of_root(&retainers.tree, hop->root)
                        : hop_to_site(&retainers, merged[hop->parent], hop->site, hop->skips);
    }
    struct id_map ids = {0};
    for (size_t i = 0; i < inspection->findings.count; i++) {
        const struct finding *finding = &inspection->findings.items[i];
        if (fate_is_lost(finding->fate) || finding->rule != NO_ID ||
            !blame->included[finding->site])
            continue;
        const struct hop *own = &inspection->hops.items[finding->link];
        uint32_t hop =
            hop_to_site(&retainers, merged[own->parent == NO_ID ? finding->link : own->parent],
                        finding->site, own->skips);
        uint32_t id = id_map_intern(&ids, hop, (uint32_t)retainers.list.count);
        if (id == retainers.list.count)
            array_push(&retainers.list, (struct retainer){.hop = hop});
        amount_add(&retainers.list.items[id].amount, finding->amount);
        retainers.total += finding->amount.bytes;
    }
    if (retainers.list.count > 0)
        qsort(retainers.list.items, retainers.list.count, sizeof *retainers.list.items,
              compare_retainers);
    rank_roots(&retainers, inspection);
    id_map_free(&ids);
    free(merged);
    return retainers;
}

void retainers_free(struct retainers *retainers)
{
    hop_tree_free(&retainers->tree);
    array_free(&retainers->list);
    array_free(&retainers->roots);
}

const struct retainer *retainers_largest_of(const struct retainers *retainers, uint32_t function)
{
    for (size_t i = 0; i < retainers->list.count; i++)
        if (retainers->tree.groups.items[retainers->list.items[i].hop] == function)
            return &retainers->list.items[i];
    return NULL;
}
