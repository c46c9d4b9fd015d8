#include "analyzer/html/page_trees.h"

#include "analyzer/formats/json/record.h"
#include "analyzer/html/series.h"

/* The sampled stacks have about this many frames in all. */
enum { FRAME_BUDGET = 600000, REFINEMENTS = 4 };

static uint32_t *stack_depths(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    const uint32_t *first_call_site = blame->index.by_frame.first;
    uint32_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.items[i];
        depths[i] =
            depths[stack.caller] + first_call_site[stack.frame + 1] - first_call_site[stack.frame];
    }
    return depths;
}

/* A site of at least this importance is always taken, and a lesser one in proportion. Each round
 * spends on the lesser ones what the others leave of the budget. */
static double sampling_step(const struct page_side *side)
{
    const struct profile *profile = side->blame->profile;
    uint32_t *depths = stack_depths(side->blame);
    double step = METRIC_COUNT + 2;
    for (int round = 0; round < REFINEMENTS && step > 0; round++) {
        double all_frames = 0;
        double frames_taken = 0;
        double lesser = 0;
        for (size_t i = 0; i < profile->sites.count; i++) {
            double depth = side->importance[i] > 0 ? depths[profile->sites.items[i].stack] : 0;
            all_frames += depth;
            if ((double)side->importance[i] >= step)
                frames_taken += depth;
            else
                lesser += depth * (double)side->importance[i];
        }
        if (all_frames <= FRAME_BUDGET)
            step = 0;
        else if (frames_taken < FRAME_BUDGET)
            step = lesser / (FRAME_BUDGET - frames_taken);
    }
    free(depths);
    return step;
}

static struct sample page_sample_sites(const struct page *page)
{
    struct sample sample = {0};
    for (uint32_t i = 0; i < page->side_count; i++) {
        const struct page_side *side = &page->sides[i];
        double step = sampling_step(side);
        double passed = 0;
        for (size_t site = 0; site < side->blame->profile->sites.count; site++) {
            double weight = (double)side->importance[site];
            if (weight < step) {
                passed += weight;
                weight = passed < step ? 0 : step;
                passed -= weight;
            }
            uint32_t stack = side->blame->profile->sites.items[site].stack;
            if (weight > 0)
                array_push(&sample.sites, (struct sampled_site){i, stack, weight});
        }
    }
    return sample;
}

static struct draft page_draft_tree(const struct page *page, const struct tree_kind *kind,
                                    const struct sample *sample)
{
    struct draft draft = {0};
    struct id_map children = {0};
    ARRAY(uint32_t) call_sites = {0};
    array_push(&draft.nodes, (struct draft_node){.call_site = NO_ID});
    for (size_t i = 0; i < sample->sites.count; i++) {
        struct sampled_site site = sample->sites.items[i];
        const struct blame *blame = page->sides[site.side].blame;
        call_sites.count = 0;
        for (struct cursor at = blame_first(blame, site.stack); at.call_site != NO_ID;
             at = blame_next(blame, at))
            array_push(&call_sites, at.call_site);
        uint32_t node = 0;
        for (size_t j = 0; j < call_sites.count; j++) {
            uint32_t call_site = call_sites.items[kind->top_down ? call_sites.count - 1 - j : j];
            uint32_t parent = node;
            node = id_map_intern(&children,
                                 id_pair(parent, kind->call_site_keys[site.side][call_site]),
                                 (uint32_t)draft.nodes.count);
            if (node == draft.nodes.count)
                array_push(&draft.nodes, (struct draft_node){parent, site.side, call_site, 0});
            draft.nodes.items[node].weight += site.weight;
        }
    }
    array_free(&call_sites);
    id_map_free(&children);
    return draft;
}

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
    uint32_t side, call_site; /* NO_ID for the root, and for merged branches. */
    uint32_t merged;          /* The child that holds those, or 0. */
};

struct shape {
    const struct tree_kind *kind;
    ARRAY(struct shape_node) nodes;
    struct id_map children; /* By parent and key. */
};

struct tree {
    uint32_t *site_nodes[SIDES];
    struct series_table series_table;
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
    size_t spare = 0; /* Room left for nodes that weigh exactly the cut. */
    while (count > limit && spare < limit && weights[limit - 1 - spare] == cut)
        spare++;
    free(weights);

    uint32_t *kept_as = xcalloc(count, sizeof *kept_as);
    array_push(&shape->nodes, (struct shape_node){.call_site = NO_ID});
    for (size_t i = 1; i < count; i++) {
        const struct draft_node *node = &draft->nodes.items[i];
        if (node->weight < cut || (node->weight == cut && spare == 0))
            continue;
        spare -= node->weight == cut;
        uint32_t parent = kept_as[node->parent];
        uint32_t key = shape->kind->call_site_keys[node->side][node->call_site];
        kept_as[i] = (uint32_t)shape->nodes.count;
        id_map_intern(&shape->children, id_pair(parent, key), kept_as[i]);
        array_push(&shape->nodes, (struct shape_node){parent, node->side, node->call_site, 0});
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
    const uint32_t *first_call_site = blame->index.by_frame.first;
    uint32_t *nodes = xcalloc(blame->profile->stacks.count, sizeof *nodes);
    for (size_t i = 1; i < blame->profile->stacks.count; i++) {
        struct stack stack = blame->profile->stacks.items[i];
        nodes[i] = nodes[stack.caller];
        for (uint32_t call_site = first_call_site[stack.frame + 1];
             call_site-- > first_call_site[stack.frame];)
            if (!blame->call_sites[call_site].folded)
                nodes[i] = descend(shape, nodes[i], keys[call_site]);
    }
    return nodes;
}

static uint32_t node_of_stack_bottom_up(const struct shape *shape, const struct blame *blame,
                                        const uint32_t *keys, uint32_t stack)
{
    uint32_t node = 0;
    for (struct cursor at = blame_first(blame, stack); at.call_site != NO_ID && !(node & GOES_ON);
         at = blame_next(blame, at))
        node = descend(shape, node, keys[at.call_site]);
    return node;
}

static uint32_t merged_child(struct shape *shape, uint32_t parent)
{
    if (!shape->nodes.items[parent].merged) {
        shape->nodes.items[parent].merged = (uint32_t)shape->nodes.count;
        array_push(&shape->nodes, (struct shape_node){.parent = parent, .call_site = NO_ID});
    }
    return shape->nodes.items[parent].merged;
}

/* Sites that are not included get the root, and never a figure. */
static void assign_sites(struct shape *shape, const struct blame *blame, const uint32_t *keys,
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
            node = descend(shape, 0, keys[blame_first(blame, stack).call_site]);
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
        if (node.call_site == NO_ID)
            page_append_number(functions, -1); /* The script's MERGED. */
        else
            page_append_number(
                functions, page_list_function(page, page_id_of_call_site(side, node.call_site)));
        if (lines) {
            char *text =
                node.call_site == NO_ID ? NULL : blame_location_text(side->blame, node.call_site);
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
            assign_sites(&shape, page->sides[i].blame, kind->call_site_keys[i],
                         tree->site_nodes[i]);
        fits = limit <= FEWEST_NODES ||
               count_changes(page->sides[PROFILE].blame->profile, tree->site_nodes[PROFILE],
                             shape.nodes.count) <= MOST_CHANGES;
        if (fits) {
            put_nodes(page, &shape, with_lines, tree->json);
            tree->series_table = series_table_new(shape.nodes.count);
        }
        id_map_free(&shape.children);
        array_free(&shape.nodes);
    }
    array_free(&draft.nodes);
}

static uint32_t *key_call_sites(const struct page_side *side, bool with_lines)
{
    uint32_t *keys = xcalloc(side->blame->call_site_count, sizeof *keys);

    for (uint32_t i = 0; i < side->blame->call_site_count; i++) {
        keys[i] = with_lines ? side->blame->call_sites[i].line_id : page_id_of_call_site(side, i);
    }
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
            kind.call_site_keys[side] = key_call_sites(&page->sides[side], with_lines);
        trees->trees[i].json = put_object(data, keys[i]);
        shape_tree(page, &kind, &sample, with_lines, &trees->trees[i]);
        free(kind.call_site_keys[PROFILE]);
        free(kind.call_site_keys[BASELINE]);
    }
    array_free(&sample.sites);
    return trees;
}

void page_trees_add(struct page_trees *trees, size_t side, uint32_t site, int64_t value)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++)
        series_add(&tree->series_table, tree->site_nodes[side][site], value);
}

void page_trees_close_series(struct page_trees *trees)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++)
        series_close(&tree->series_table);
}

void page_trees_finish(struct page_trees *trees)
{
    for (struct tree *tree = trees->trees; tree < trees->trees + TREES; tree++) {
        json_object_object_add(tree->json, "figures",
                               series_table_json(&tree->series_table, NO_ID));
        series_table_free(&tree->series_table);
        free(tree->site_nodes[PROFILE]);
        free(tree->site_nodes[BASELINE]);
    }
    free(trees);
}
