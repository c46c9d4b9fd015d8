#include "analyzer/leaks/retainers.h"

static uint32_t intern(struct path_tree *tree, uint64_t key, uint32_t group,
                       struct path_node path_node)
{
    uint32_t id = id_map_intern(&tree->known, key, (uint32_t)tree->path_nodes.count);
    if (id >= tree->path_nodes.count) {
        array_push(&tree->path_nodes, path_node);
        array_push(&tree->groups, group);
    }
    return id;
}

uint32_t path_node_of_root(struct path_tree *tree, uint32_t root)
{
    return intern(tree, id_pair(NO_ID, root), NO_ID, (struct path_node){NO_ID, root, NO_ID, false});
}

uint32_t path_node_child(struct path_tree *tree, uint32_t from, uint32_t group, uint32_t site,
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
    for (uint32_t at = from; at != NO_ID; at = tree->path_nodes.items[at].parent, depth++)
        if (tree->groups.items[at] == group)
            return id_map_intern(&tree->known, key, at);
    const struct path_node *last = &tree->path_nodes.items[from];
    if (depth <= MAX_PATH_LENGTH)
        return intern(tree, key, group, (struct path_node){from, last->root, site, skips});
    return id_map_intern(&tree->known, key,
                         intern(tree, id_pair(last->parent, group | skip_bit), group,
                                (struct path_node){last->parent, last->root, site, true}));
}

void path_tree_free(struct path_tree *tree)
{
    array_free(&tree->path_nodes);
    array_free(&tree->groups);
    id_map_free(&tree->known);
}

static uint32_t path_node_to_site(struct retainers *retainers, uint32_t from, uint32_t site,
                                  bool skips)
{
    const struct blame *blame = retainers->blame;
    uint32_t call_site = blame_first(blame, blame->profile->sites.items[site].stack).call_site;
    return path_node_child(&retainers->tree, from, blame->call_sites[call_site].function, site,
                           skips);
}

static int larger_first(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int compare_retainers(const void *left, const void *right)
{
    const struct retainer *a = left, *b = right;
    return a->amount.bytes != b->amount.bytes ? larger_first(a->amount.bytes, b->amount.bytes)
                                              : larger_first(b->path_node, a->path_node);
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
        bytes[retainers->tree.path_nodes.items[retainers->list.items[i].path_node].root] +=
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
    if (!inspection || !inspection->path_nodes.count)
        return retainers;
    uint32_t *merged = xcalloc(inspection->path_nodes.count, sizeof *merged);
    for (size_t i = 0; i < inspection->path_nodes.count; i++) {
        const struct path_node *path_node = &inspection->path_nodes.items[i];
        /* A parent comes before its children, so the first node is a root's. */
        merged[i] = i == 0 || path_node->parent == NO_ID
                        ? path_node_of_root(&retainers.tree, path_node->root)
                        : path_node_to_site(&retainers, merged[path_node->parent], path_node->site,
                                            path_node->skips);
    }
    struct id_map ids = {0};
    int64_t *part_bytes = xcalloc(inspection->path_nodes.count, sizeof *part_bytes);
    for (size_t i = 0; i < inspection->findings.count; i++) {
        const struct finding *finding = &inspection->findings.items[i];
        if (leak_kind_is_lost(finding->leak_kind) || finding->rule != NO_ID ||
            !blame->included[finding->site])
            continue;
        const struct path_node *own = &inspection->path_nodes.items[finding->link];
        uint32_t path_node = path_node_to_site(
            &retainers, merged[own->parent == NO_ID ? finding->link : own->parent], finding->site,
            own->skips);
        uint32_t id = id_map_intern(&ids, path_node, (uint32_t)retainers.list.count);
        if (id == retainers.list.count)
            array_push(&retainers.list, (struct retainer){.path_node = path_node});
        struct retainer *retainer = &retainers.list.items[id];
        amount_add(&retainer->amount, finding->amount);
        part_bytes[finding->link] += finding->amount.bytes;
        if (part_bytes[finding->link] >= retainer->largest_part_bytes) {
            retainer->largest_part = finding->link;
            retainer->largest_part_bytes = part_bytes[finding->link];
        }
        retainers.total += finding->amount.bytes;
    }
    if (retainers.list.count > 0)
        qsort(retainers.list.items, retainers.list.count, sizeof *retainers.list.items,
              compare_retainers);
    rank_roots(&retainers, inspection);
    id_map_free(&ids);
    free(part_bytes);
    free(merged);
    return retainers;
}

void retainers_free(struct retainers *retainers)
{
    path_tree_free(&retainers->tree);
    array_free(&retainers->list);
    array_free(&retainers->roots);
}

const struct retainer *retainers_largest_of(const struct retainers *retainers, uint32_t function)
{
    for (size_t i = 0; i < retainers->list.count; i++)
        if (retainers->tree.groups.items[retainers->list.items[i].path_node] == function)
            return &retainers->list.items[i];
    return NULL;
}
