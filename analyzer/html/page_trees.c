/* The page's three trees. Each has one shape for all metrics and snapshots: that of the branches
 * that matter most to any of them. The sites are then counted into that shape, exactly. */
#include <math.h>
#include <string.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/html/page_data.h"

enum {
    MOST_NODES = 12000,
    FEWEST_NODES = 100,
    MOST_FIGURES = 90000,       /* In one tree; each takes some 12 bytes of the page. */
    MOST_DRAFT_NODES = 3000000, /* Bounds the memory that choosing the shape takes. */
    WHOLE_VIEW = 1000000000,    /* The importance of all of one metric. */
};

/* Marks a site whose stack goes on past the node, into a branch that was left out. */
#define GOES_ON ((uint32_t)1 << 31)

struct tree_kind {
    const char *key;
    const struct blame *blame; /* Says which places count as one. */
    bool top_down, with_lines;
};

struct shape_node {
    uint32_t parent;
    uint32_t place;  /* NO_ID for the root, and for merged branches. */
    uint32_t merged; /* The child that holds those, or 0. */
};

struct shape {
    const struct tree_kind *kind;
    ARRAY(struct shape_node) nodes;
    struct id_map children; /* By parent and function. */
    uint32_t *site_nodes;   /* NO_ID for a site that is left out. */
};

/* A site's shares of every metric, and its mean share of the snapshots, added up. */
static struct weights weigh_importance(const struct page *page)
{
    const struct profile *profile = page->blame->profile;
    double *factors = xcalloc(profile->snapshots.count, sizeof *factors);
    double *shares = xcalloc(profile->sites.count, sizeof *shares);
    double with_sites = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        with_sites += profile->snapshots.items[i].has_sites;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        if (snapshot->has_sites && snapshot->heap_bytes > 0)
            factors[i] = 1 / (with_sites * (double)snapshot->heap_bytes);
    }
    page_add_history(profile, factors, shares);
    for (const struct weights *by = page->metrics; by < page->metrics + page->metric_count; by++)
        for (size_t i = 0; i < profile->sites.count && by->total > 0; i++)
            shares[i] += (double)by->values[i] / (double)by->total;

    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = 0; i < profile->sites.count; i++)
        values[i] = 1 + (int64_t)(fmin(fmax(shares[i], 0), METRIC_COUNT + 1) * WHOLE_VIEW);
    free(shares);
    free(factors);
    return weights_adopt(page->blame, METRIC_PEAK, values);
}

/* A tree has at most total / least nodes on each level. */
static int64_t least_worth_drafting(const struct blame *blame, const struct weights *importance)
{
    const struct profile *profile = blame->profile;
    const uint32_t *first_place = blame->index.by_frame.first;
    uint32_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    size_t deepest = 1;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.items[i];
        depths[i] = depths[stack.caller] + first_place[stack.frame + 1] - first_place[stack.frame];
        deepest = depths[i] > deepest ? depths[i] : deepest;
    }
    free(depths);
    double widest = (double)MOST_DRAFT_NODES / (double)deepest;
    if ((double)profile->sites.count <= widest)
        return 1;
    return (int64_t)((double)importance->total / fmin(widest, MOST_NODES)) + 1;
}

static int compare_descending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* Keeps the heaviest nodes. No child outweighs its parent, and among equals the parent is first. */
static void choose_nodes(struct shape *shape, const struct call_tree *draft, size_t limit)
{
    size_t count = draft->nodes.count;
    int64_t *totals = xcalloc(count, sizeof *totals);
    for (size_t i = 0; i < count; i++)
        totals[i] = draft->nodes.items[i].total;
    qsort(totals, count, sizeof *totals, compare_descending);
    int64_t cut = count > limit ? totals[limit] : -1;
    size_t spare = 0; /* Places left for nodes that weigh exactly the cut. */
    while (count > limit && spare < limit && totals[limit - 1 - spare] == cut)
        spare++;
    free(totals);

    uint32_t *kept_as = xcalloc(count, sizeof *kept_as);
    array_push(&shape->nodes, (struct shape_node){.place = NO_ID});
    for (size_t i = 1; i < count; i++) {
        const struct call_node *node = &draft->nodes.items[i];
        if (node->total < cut || (node->total == cut && spare == 0))
            continue;
        spare -= node->total == cut;
        uint32_t parent = kept_as[node->parent];
        uint32_t function = shape->kind->blame->places[node->place].function;
        kept_as[i] = (uint32_t)shape->nodes.count;
        id_map_intern(&shape->children, id_pair(parent, function), kept_as[i]);
        array_push(&shape->nodes, (struct shape_node){parent, node->place, 0});
    }
    free(kept_as);
}

static uint32_t descend(const struct shape *shape, uint32_t node, uint32_t place)
{
    if (node & GOES_ON)
        return node;
    uint32_t function = shape->kind->blame->places[place].function;
    uint32_t child = id_map_get(&shape->children, id_pair(node, function));
    return child == NO_ID ? node | GOES_ON : child;
}

static uint32_t *nodes_of_stacks_top_down(const struct shape *shape)
{
    const struct blame *blame = shape->kind->blame;
    const uint32_t *first_place = blame->index.by_frame.first;
    uint32_t *nodes = xcalloc(blame->profile->stacks.count, sizeof *nodes);
    for (size_t i = 1; i < blame->profile->stacks.count; i++) {
        struct stack stack = blame->profile->stacks.items[i];
        nodes[i] = nodes[stack.caller];
        for (uint32_t place = first_place[stack.frame + 1]; place-- > first_place[stack.frame];)
            if (!blame->places[place].folded)
                nodes[i] = descend(shape, nodes[i], place);
    }
    return nodes;
}

static uint32_t node_of_stack_bottom_up(const struct shape *shape, uint32_t stack)
{
    const struct blame *blame = shape->kind->blame;
    uint32_t node = 0;
    for (struct cursor at = blame_first(blame, stack); at.place != NO_ID && !(node & GOES_ON);
         at = blame_next(blame, at))
        node = descend(shape, node, at.place);
    return node;
}

static uint32_t merged_child(struct shape *shape, uint32_t parent)
{
    if (!shape->nodes.items[parent].merged) {
        shape->nodes.items[parent].merged = (uint32_t)shape->nodes.count;
        array_push(&shape->nodes, (struct shape_node){parent, NO_ID, 0});
    }
    return shape->nodes.items[parent].merged;
}

static void place_sites(struct shape *shape)
{
    const struct blame *blame = shape->kind->blame;
    const struct profile *profile = blame->profile;
    uint32_t *stack_nodes = shape->kind->top_down ? nodes_of_stacks_top_down(shape) : NULL;
    shape->site_nodes = xcalloc(profile->sites.count, sizeof *shape->site_nodes);
    for (size_t i = 0; i < profile->sites.count; i++) {
        shape->site_nodes[i] = NO_ID;
        if (!blame->included[i])
            continue;
        uint32_t stack = profile->sites.items[i].stack;
        uint32_t node = stack_nodes ? stack_nodes[stack] : node_of_stack_bottom_up(shape, stack);
        if (node == 0) /* All of it was folded. */
            node = descend(shape, 0, blame_first(blame, stack).place);
        shape->site_nodes[i] = node & GOES_ON ? merged_child(shape, node & ~GOES_ON) : node;
    }
    free(stack_nodes);
}

/* Sums by node, of which few are set at a time. */
struct node_sums {
    int64_t *sums;
    ARRAY(uint32_t) touched; /* May repeat. */
    size_t written;
};

static void add_to_node(struct node_sums *sums, uint32_t node, int64_t value)
{
    if (node == NO_ID || value == 0)
        return;
    if (sums->sums[node] == 0)
        array_push(&sums->touched, node);
    sums->sums[node] += value;
}

/* Appends a list of nodes and sums, and clears the sums. */
static void flush_sums(struct node_sums *sums, struct json_object *lists)
{
    struct json_object *pairs = page_append(lists, json_object_new_array());
    for (size_t i = 0; i < sums->touched.count; i++) {
        uint32_t node = sums->touched.items[i];
        if (sums->sums[node] == 0)
            continue;
        page_append_number(pairs, node);
        page_append_number(pairs, sums->sums[node]);
        sums->sums[node] = 0;
        sums->written++;
    }
    sums->touched.count = 0;
}

/* False as soon as there are more figures than `most`. */
static bool add_figures(const struct page *page, const struct shape *shape, size_t most,
                        struct json_object *tree)
{
    const struct profile *profile = page->blame->profile;
    struct node_sums sums = {.sums = xcalloc(shape->nodes.count, sizeof *sums.sums)};
    struct json_object *metrics = page_put_list(tree, "metrics");
    for (size_t i = 0; i < page->metric_count; i++) {
        for (size_t site = 0; site < profile->sites.count && !shape->kind->with_lines; site++)
            add_to_node(&sums, shape->site_nodes[site], page->metrics[i].values[site]);
        flush_sums(&sums, metrics);
    }
    struct json_object *changes = page_put_list(tree, "changes");
    for (size_t i = 0; i < profile->snapshots.count && sums.written <= most; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        for (size_t j = 0; j < snapshot->change_count; j++) {
            struct change change = profile->changes.items[snapshot->first_change + j];
            add_to_node(&sums, shape->site_nodes[change.site], change.bytes);
        }
        flush_sums(&sums, changes);
    }
    free(sums.sums);
    array_free(&sums.touched);
    return sums.written <= most;
}

static void add_nodes(struct page *page, const struct shape *shape, struct json_object *tree)
{
    struct json_object *parents = page_put_list(tree, "parents");
    struct json_object *functions = page_put_list(tree, "funcs");
    struct json_object *lines = shape->kind->with_lines ? page_put_list(tree, "places") : NULL;
    for (size_t i = 0; i < shape->nodes.count; i++) {
        struct shape_node node = shape->nodes.items[i];
        page->pruned |= node.merged != 0;
        page_append_number(parents, node.parent);
        if (node.place == NO_ID)
            page_append_number(functions, -1); /* The script's MERGED. */
        else
            page_append_number(functions,
                               page_function(page, page->blame->places[node.place].function));
        if (lines) {
            char *text = node.place == NO_ID ? NULL : blame_place_text(page->blame, node.place);
            page_append(lines, json_text_new(text));
            free(text);
        }
    }
}

static void add_tree(struct page *page, const struct tree_kind *kind,
                     const struct weights *importance, int64_t least, struct json_object *data)
{
    struct call_tree draft = kind->top_down ? call_tree_top_down(kind->blame, importance, least)
                                            : call_tree_bottom_up(kind->blame, importance, least);
    bool fits = false;
    for (size_t limit = MOST_NODES; !fits; limit /= 2) {
        struct shape shape = {.kind = kind};
        choose_nodes(&shape, &draft, limit);
        place_sites(&shape);
        struct json_object *tree = json_object_new_object();
        json_object_object_add(data, kind->key, tree); /* In place of the last attempt. */
        fits = add_figures(page, &shape, limit > FEWEST_NODES ? MOST_FIGURES : SIZE_MAX, tree);
        if (fits)
            add_nodes(page, &shape, tree);
        free(shape.site_nodes);
        id_map_free(&shape.children);
        array_free(&shape.nodes);
    }
    call_tree_free(&draft);
}

/* The same blame, but with each line for a function. It borrows all else from the original. */
static struct blame blame_by_line(const struct blame *blame)
{
    struct blame lines = *blame;
    struct id_map ids = {0};
    lines.places = xcalloc(blame->place_count, sizeof *lines.places);
    lines.names = xcalloc(blame->place_count, sizeof *lines.names);
    memset(&lines.index.functions, 0, sizeof lines.index.functions);
    for (uint32_t i = 0; i < blame->place_count; i++) {
        struct place place = blame->places[i];
        uint32_t fresh = (uint32_t)lines.index.functions.count;
        lines.places[i] = place;
        lines.places[i].function = id_map_intern(&ids, id_pair(place.function, place.line), fresh);
        if (lines.places[i].function == fresh) {
            lines.names[fresh] = blame->names[place.function];
            array_push(&lines.index.functions, blame->index.functions.items[place.function]);
        }
    }
    id_map_free(&ids);
    return lines;
}

void page_add_trees(struct page *page, struct json_object *data)
{
    struct weights importance = weigh_importance(page);
    int64_t least = least_worth_drafting(page->blame, &importance);
    struct blame lines = blame_by_line(page->blame);
    const struct tree_kind kinds[] = {
        {"topDown", page->blame, .top_down = true},
        {"bottomUp", page->blame, .top_down = false},
        {"byLine", &lines, .with_lines = true},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        add_tree(page, &kinds[i], &importance, least, data);
    free(lines.places);
    free(lines.names);
    array_free(&lines.index.functions);
    weights_free(&importance);
}
