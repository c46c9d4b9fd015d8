#include "analyzer/html/page_trees.h"

#include "analyzer/formats/json_text.h"
#include "analyzer/html/ledger.h"
#include "analyzer/html/page_draft.h"

enum {
    MOST_NODES = 12000,
    FEWEST_NODES = 100,
    MOST_CHANGES = 70000, /* In one tree; each takes some 12 bytes of the page. */
};

enum { TOP_DOWN, BOTTOM_UP, BY_LINE, TREES };

/* Marks a site whose stack goes on past the node, into a branch that was left out. */
#define GOES_ON ((uint32_t)1 << 31)

struct shape_node {
    uint32_t parent;
    uint32_t side, place; /* NO_ID for the root, and for merged branches. */
    uint32_t merged;      /* The child that holds those, or 0. */
};

struct shape {
    const struct tree_kind *kind;
    ARRAY(struct shape_node) nodes;
    struct id_map children; /* By parent and key. */
};

struct tree {
    uint32_t *site_nodes[SIDES];
    struct ledger ledger;
    struct json_object *json;
};

struct page_trees {
    struct tree trees[TREES];
};

static int compare_descending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a < b) - (a > b);
}

/* Keeps the heaviest nodes. No child outweighs its parent, and among equals the parent is first. */
static void choose_nodes(struct shape *shape, const struct draft *draft, size_t limit)
{
    size_t count = draft->nodes.count;
    double *weights = xcalloc(count, sizeof *weights);
    for (size_t i = 0; i < count; i++)
        weights[i] = draft->nodes.items[i].weight;
    qsort(weights, count, sizeof *weights, compare_descending);
    double cut = count > limit ? weights[limit] : -1;
    size_t spare = 0; /* Places left for nodes that weigh exactly the cut. */
    while (count > limit && spare < limit && weights[limit - 1 - spare] == cut)
        spare++;
    free(weights);

    uint32_t *kept_as = xcalloc(count, sizeof *kept_as);
    array_push(&shape->nodes, (struct shape_node){.place = NO_ID});
    for (size_t i = 1; i < count; i++) {
        const struct draft_node *node = &draft->nodes.items[i];
        if (node->weight < cut || (node->weight == cut && spare == 0))
            continue;
        spare -= node->weight == cut;
        uint32_t parent = kept_as[node->parent];
        uint32_t key = shape->kind->place_keys[node->side][node->place];
        kept_as[i] = (uint32_t)shape->nodes.count;
        id_map_intern(&shape->children, id_pair(parent, key), kept_as[i]);
        array_push(&shape->nodes, (struct shape_node){parent, node->side, node->place, 0});
    }
    free(kept_as);
}

static uint32_t descend(const struct shape *shape, uint32_t node, uint32_t key)
{
    if (node & GOES_ON)
        return node;
    uint32_t child = id_map_get(&shape->children, id_pair(node, key));
    return child == NO_ID ? node | GOES_ON : child;
}

static uint32_t *nodes_of_stacks_top_down(const struct shape *shape, const struct blame *blame,
                                          const uint32_t *keys)
{
    const uint32_t *first_place = blame->index.by_frame.first;
    uint32_t *nodes = xcalloc(blame->profile->stacks.count, sizeof *nodes);
    for (size_t i = 1; i < blame->profile->stacks.count; i++) {
        struct stack stack = blame->profile->stacks.items[i];
        nodes[i] = nodes[stack.caller];
        for (uint32_t place = first_place[stack.frame + 1]; place-- > first_place[stack.frame];)
            if (!blame->places[place].folded)
                nodes[i] = descend(shape, nodes[i], keys[place]);
    }
    return nodes;
}

static uint32_t node_of_stack_bottom_up(const struct shape *shape, const struct blame *blame,
                                        const uint32_t *keys, uint32_t stack)
{
    uint32_t node = 0;
    for (struct cursor at = blame_first(blame, stack); at.place != NO_ID && !(node & GOES_ON);
         at = blame_next(blame, at))
        node = descend(shape, node, keys[at.place]);
    return node;
}

static uint32_t merged_child(struct shape *shape, uint32_t parent)
{
    if (!shape->nodes.items[parent].merged) {
        shape->nodes.items[parent].merged = (uint32_t)shape->nodes.count;
        array_push(&shape->nodes, (struct shape_node){.parent = parent, .place = NO_ID});
    }
    return shape->nodes.items[parent].merged;
}

/* Sites that are not included get the root, and never a figure. */
static void place_sites(struct shape *shape, const struct blame *blame, const uint32_t *keys,
                        uint32_t *site_nodes)
{
    const struct profile *profile = blame->profile;
    uint32_t *stack_nodes =
        shape->kind->top_down ? nodes_of_stacks_top_down(shape, blame, keys) : NULL;
    for (size_t i = 0; i < profile->sites.count; i++) {
        if (!blame->included[i])
            continue;
        uint32_t stack = profile->sites.items[i].stack;
        uint32_t node =
            stack_nodes ? stack_nodes[stack] : node_of_stack_bottom_up(shape, blame, keys, stack);
        if (node == 0) /* All of it was folded. */
            node = descend(shape, 0, keys[blame_first(blame, stack).place]);
        site_nodes[i] = node & GOES_ON ? merged_child(shape, node & ~GOES_ON) : node;
    }
    free(stack_nodes);
}

static size_t count_changes(const struct profile *profile, const uint32_t *site_nodes,
                            size_t node_count)
{
    size_t *changed_before = xcalloc(node_count, sizeof *changed_before);
    size_t count = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        for (size_t j = 0; j < snapshot->change_count; j++) {
            uint32_t node = site_nodes[profile->changes.items[snapshot->first_change + j].site];
            count += changed_before[node] <= i;
            changed_before[node] = i + 1;
        }
    }
    free(changed_before);
    return count;
}

static void put_nodes(struct page *page, const struct shape *shape, bool with_lines,
                      struct json_object *json)
{
    struct json_object *parents = put_array(json, "parents");
    struct json_object *functions = put_array(json, "funcs");
    struct json_object *lines = with_lines ? put_array(json, "places") : NULL;
    for (size_t i = 0; i < shape->nodes.count; i++) {
        struct shape_node node = shape->nodes.items[i];
        const struct page_side *side = &page->sides[node.side];
        page->pruned_trees |= node.merged != 0;
        page_append_number(parents, node.parent);
        if (node.place == NO_ID)
            page_append_number(functions, -1); /* The script's MERGED. */
        else
            page_append_number(functions,
                               page_list_function(page, page_id_of_place(side, node.place)));
        if (lines) {
            char *text = node.place == NO_ID ? NULL : blame_place_text(side->blame, node.place);
            json_object_array_add(lines, json_text_new(text));
            free(text);
        }
    }
}

static void shape_tree(struct page *page, const struct tree_kind *kind, const struct sample *sample,
                       bool with_lines, struct tree *tree)
{
    struct draft draft = page_draft_tree(page, kind, sample);
    for (size_t i = 0; i < page->side_count; i++)
        tree->site_nodes[i] = xcalloc(page->sides[i].blame->profile->sites.count, sizeof(uint32_t));
    bool fits = false;
    for (size_t limit = MOST_NODES; !fits; limit /= 2) {
        struct shape shape = {.kind = kind};
        choose_nodes(&shape, &draft, limit);
        for (size_t i = 0; i < page->side_count; i++)
            place_sites(&shape, page->sides[i].blame, kind->place_keys[i], tree->site_nodes[i]);
        fits = limit <= FEWEST_NODES ||
               count_changes(page->sides[PROFILE].blame->profile, tree->site_nodes[PROFILE],
                             shape.nodes.count) <= MOST_CHANGES;
        if (fits) {
            put_nodes(page, &shape, with_lines, tree->json);
            tree->ledger = ledger_new(shape.nodes.count);
        }
        id_map_free(&shape.children);
        array_free(&shape.nodes);
    }
    array_free(&draft.nodes);
}

static uint32_t *key_places(const struct page_side *side, bool with_lines)
{
    uint32_t *keys = xcalloc(side->blame->place_count, sizeof *keys);
    struct id_map lines = {0};
    for (uint32_t i = 0; i < side->blame->place_count; i++) {
        keys[i] = page_id_of_place(side, i);
        if (with_lines)
            keys[i] = id_map_intern(&lines, id_pair(keys[i], side->blame->places[i].line), i);
    }
    id_map_free(&lines);
    return keys;
}

struct page_trees *page_trees_start(struct page *page, struct json_object *data)
{
    static const char *const keys[TREES] = {"topDown", "bottomUp", "byLine"};
    struct page_trees *trees = xcalloc(1, sizeof *trees);
    struct sample sample = page_sample_sites(page);
    for (int i = 0; i < TREES; i++) {
        /* A rebuild moves lines, so those of a baseline cannot be matched. */
        bool with_lines = i == BY_LINE && page->side_count == 1;
        struct tree_kind kind = {.top_down = i == TOP_DOWN};
        for (size_t side = 0; side < page->side_count; side++)
            kind.place_keys[side] = key_places(&page->sides[side], with_lines);
        trees->trees[i].json = put_object(data, keys[i]);
        shape_tree(page, &kind, &sample, with_lines, &trees->trees[i]);
        free(kind.place_keys[PROFILE]);
        free(kind.place_keys[BASELINE]);
    }
    array_free(&sample.sites);
    return trees;
}

void page_trees_add(struct page_trees *trees, size_t side, uint32_t site, int64_t value)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++)
        ledger_add(&tree->ledger, tree->site_nodes[side][site], value);
}

void page_trees_close_series(struct page_trees *trees)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++)
        ledger_close_series(&tree->ledger);
}

void page_trees_finish(struct page_trees *trees)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++) {
        json_object_object_add(tree->json, "figures", ledger_json(&tree->ledger, NO_ID));
        ledger_free(&tree->ledger);
        free(tree->site_nodes[PROFILE]);
        free(tree->site_nodes[BASELINE]);
    }
    free(trees);
}
