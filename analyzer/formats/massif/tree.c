/* The whole inverted tree of a large program has tens of millions of nodes, of which a few thousand
 * pass the threshold. So it is grown lazily, like a radix sort: a branch is a range of the array of
 * sites, and the first time that it is significant, its range is split by each stack's next frame.
 * All snapshots share those splits. */
#include "analyzer/formats/massif/massif.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/formats/massif/label.h"
#include "analyzer/model/alloc_fns.h"
#include "analyzer/model/python_frames.h"

enum { ITEMS_AHEAD = 16 };

enum frame_role { ROLE_PLAIN, ROLE_MAIN, ROLE_BELOW_MAIN };

struct frame_notes {
    uint32_t key; /* The first frame that has the same address and name. */
    enum frame_role role;
    uint32_t slot;        /* While splitting: first a count, then where the next such item goes. */
    uint32_t first_label; /* NO_ID until the frame is shown. */
};

struct item {
    uint32_t stack; /* What is left of the site's stack beyond the item's deepest branch. */
    uint32_t site;
};

struct branch {
    int64_t bytes;
    uint32_t frame, level;
    uint32_t begin, end;  /* Items whose stacks end here come first, then each child's. */
    uint32_t first_site;  /* The lowest. */
    uint32_t first_child; /* 0 until the branch is split. */
    uint32_t child_count;
};

/* A child that will be shown: a branch, or the one line for all those below the threshold. */
struct shown {
    int64_t bytes;
    uint64_t address;
    uint32_t branch; /* NO_ID for the threshold line. */
};

struct massif_tree_builder {
    const struct profile *profile;
    struct frame_notes *frames;
    uint32_t *regions; /* For each stack, its innermost caller that is a region; or NULL. */
    struct item *items, *spare_items;
    uint32_t *item_keys;
    ARRAY(struct branch) branches;

    int64_t *site_bytes;
    size_t next_snapshot;
    uint32_t sites_begun; /* Sites from here on may not have allocated yet, and are no "places". */
    int64_t least_bytes;  /* The threshold. */

    ARRAY(char *) labels, threshold_lines;
    ARRAY(struct shown) shown; /* A stack: the children of every branch being visited. */
    ARRAY(struct massif_node) nodes;
};

static const char *outermost_function(const struct profile *profile, const struct frame *frame)
{
    if (frame->location_count == 0)
        return NULL;
    return profile->locations.items[frame->first_location + frame->location_count - 1].function;
}

static enum frame_role role_of(const struct profile *profile, const struct frame *frame)
{
    const char *function = outermost_function(profile, frame);
    if (!function || frame->kind != FRAME_CODE || frame_is_python(frame) ||
        profile->settings.show_below_main)
        return ROLE_PLAIN;
    if (strcmp(function, "main") == 0)
        return ROLE_MAIN;
    return massif_is_below_main(function) ? ROLE_BELOW_MAIN : ROLE_PLAIN;
}

/* The name is part of the key, since another library may take the address of a closed one. */
static void note_frames(struct massif_tree_builder *builder)
{
    const struct profile *profile = builder->profile;
    builder->frames = xcalloc(profile->frames.count, sizeof *builder->frames);
    struct id_map addresses = {0};
    struct id_map names = {0};
    struct id_map keys = {0};
    for (uint32_t id = 0; id < profile->frames.count; id++) {
        const struct frame *frame = &profile->frames.items[id];
        const char *name = outermost_function(profile, frame);
        if (!name && frame->module != NO_ID)
            name = profile->modules.items[frame->module].path;
        uint64_t pair = id_pair(id_map_intern(&addresses, massif_address(profile, frame), id),
                                id_map_intern(&names, (uintptr_t)name, id));
        builder->frames[id] = (struct frame_notes){.key = id_map_intern(&keys, pair, id),
                                                   .role = role_of(profile, frame),
                                                   .first_label = NO_ID};
    }
    id_map_free(&addresses);
    id_map_free(&names);
    id_map_free(&keys);
}

static uint32_t *find_regions(const struct profile *profile)
{
    bool any = false;
    for (size_t id = 0; id < profile->frames.count; id++)
        any |= profile->frames.items[id].kind == FRAME_REGION;
    if (!any)
        return NULL;
    const struct stack *stacks = profile->stacks.items;
    uint32_t *regions = xcalloc(profile->stacks.count, sizeof *regions);
    for (size_t id = 1; id < profile->stacks.count; id++) {
        uint32_t caller = stacks[id].caller;
        bool is_region = caller && profile->frames.items[stacks[caller].frame].kind == FRAME_REGION;
        regions[id] = is_region ? caller : regions[caller];
    }
    return regions;
}

struct massif_tree_builder *massif_tree_builder_new(const struct profile *profile)
{
    uint32_t count = profile_heap_sites(profile);
    struct massif_tree_builder *builder = xcalloc(1, sizeof *builder);
    builder->profile = profile;
    builder->regions = find_regions(profile);
    builder->items = xcalloc(count, sizeof *builder->items);
    builder->spare_items = xcalloc(count, sizeof *builder->spare_items);
    builder->item_keys = xcalloc(count, sizeof *builder->item_keys);
    builder->site_bytes = xcalloc(count, sizeof *builder->site_bytes);
    note_frames(builder);
    bool *alloc_frames = profile_alloc_frames(profile);
    for (uint32_t site = 0; site < count; site++) {
        uint32_t stack = profile->sites.items[site].stack;
        builder->items[site] = (struct item){
            .stack = profile_skip_alloc_frames(profile, alloc_frames, stack), .site = site};
    }
    free(alloc_frames);
    array_push(&builder->branches, (struct branch){.frame = NO_ID, .end = count});
    return builder;
}

static void free_threshold_lines(struct massif_tree_builder *builder)
{
    while (builder->threshold_lines.count > 0)
        free(builder->threshold_lines.items[--builder->threshold_lines.count]);
}

void massif_tree_builder_free(struct massif_tree_builder *builder)
{
    free_threshold_lines(builder);
    for (size_t i = 0; i < builder->labels.count; i++)
        free(builder->labels.items[i]);
    array_free(&builder->labels);
    array_free(&builder->threshold_lines);
    array_free(&builder->branches);
    array_free(&builder->shown);
    array_free(&builder->nodes);
    free(builder->frames);
    free(builder->regions);
    free(builder->items);
    free(builder->spare_items);
    free(builder->item_keys);
    free(builder->site_bytes);
    free(builder);
}

/* A stack is shown as far as its outermost main or, without one, its first frame below main. */
static bool ends_stack(const struct massif_tree_builder *builder, const struct stack *stack)
{
    if (builder->frames[stack->frame].role == ROLE_PLAIN)
        return false;
    while (stack->caller != 0) {
        stack = &builder->profile->stacks.items[stack->caller];
        if (builder->frames[stack->frame].role == ROLE_MAIN)
            return false;
    }
    return true;
}

/* Moves each item one frame outwards, and adds a child branch for each distinct frame. Returns how
 * many items had no frame left. */
static uint32_t step_items(struct massif_tree_builder *builder, const struct branch *parent)
{
    const struct stack *stacks = builder->profile->stacks.items;
    uint32_t level = parent->level + 1;
    bool at_depth = level >= builder->profile->settings.depth;
    uint32_t ended = 0;
    for (uint32_t i = parent->begin; i < parent->end; i++) {
        struct item *item = &builder->items[i];
        if (i + ITEMS_AHEAD < parent->end)
            __builtin_prefetch(&stacks[item[ITEMS_AHEAD].stack]);
        if (item->stack == 0) {
            builder->item_keys[i] = NO_ID;
            ended++;
            continue;
        }
        const struct stack *stack = &stacks[item->stack];
        uint32_t key = builder->frames[stack->frame].key;
        builder->item_keys[i] = key;
        if (builder->frames[key].slot++ == 0)
            array_push(&builder->branches,
                       (struct branch){.frame = key, .level = level, .first_site = item->site});
        if (at_depth || ends_stack(builder, stack))
            item->stack = builder->regions ? builder->regions[item->stack] : 0;
        else
            item->stack = stack->caller;
    }
    return ended;
}

/* Stable, so that every branch's items stay in the order of their sites. */
static void sort_items_by_key(struct massif_tree_builder *builder, const struct branch *parent)
{
    uint32_t next_ended = parent->begin;
    for (uint32_t i = parent->begin; i < parent->end; i++) {
        uint32_t key = builder->item_keys[i];
        uint32_t place = key == NO_ID ? next_ended++ : builder->frames[key].slot++;
        builder->spare_items[place - parent->begin] = builder->items[i];
    }
    memcpy(&builder->items[parent->begin], builder->spare_items,
           (parent->end - parent->begin) * sizeof *builder->items);
}

static int64_t sum_items(const struct massif_tree_builder *builder, uint32_t begin, uint32_t end)
{
    int64_t bytes = 0;
    for (uint32_t i = begin; i < end; i++)
        bytes += builder->site_bytes[builder->items[i].site];
    return bytes;
}

static void split(struct massif_tree_builder *builder, uint32_t id)
{
    struct branch parent = builder->branches.items[id];
    parent.first_child = (uint32_t)builder->branches.count;
    uint32_t ended = step_items(builder, &parent);
    parent.child_count = (uint32_t)builder->branches.count - parent.first_child;
    builder->branches.items[id] = parent;

    struct branch *children = &builder->branches.items[parent.first_child];
    for (uint32_t i = 0, begin = parent.begin + ended; i < parent.child_count; i++) {
        uint32_t *slot = &builder->frames[children[i].frame].slot;
        children[i].begin = begin;
        children[i].end = begin + *slot;
        *slot = begin;
        begin = children[i].end;
    }
    bool moved = parent.child_count + (ended > 0) > 1;
    if (moved)
        sort_items_by_key(builder, &parent);
    for (struct branch *child = children; child < children + parent.child_count; child++) {
        builder->frames[child->frame].slot = 0;
        child->bytes = moved ? sum_items(builder, child->begin, child->end) : parent.bytes;
    }
}

static void advance_to(struct massif_tree_builder *builder, size_t snapshot)
{
    const struct profile *profile = builder->profile;
    for (; builder->next_snapshot <= snapshot; builder->next_snapshot++) {
        const struct snapshot *next = &profile->snapshots.items[builder->next_snapshot];
        profile_apply_changes(profile, builder->next_snapshot, builder->site_bytes);
        for (size_t i = next->first_change; i < next->first_change + next->change_count; i++)
            if (profile->changes.items[i].site >= builder->sites_begun)
                builder->sites_begun = profile->changes.items[i].site + 1;
    }
    if (snapshot == profile->snapshots.count - 1)
        builder->sites_begun = profile_heap_sites(profile);
}

/* Children follow their parents in the array, so one backward pass sums them all. */
static void sum_branches(struct massif_tree_builder *builder)
{
    for (size_t id = builder->branches.count; id-- > 0;) {
        struct branch *branch = &builder->branches.items[id];
        const struct branch *children = &builder->branches.items[branch->first_child];
        branch->bytes =
            sum_items(builder, branch->begin, branch->child_count ? children->begin : branch->end);
        for (uint32_t i = 0; i < branch->child_count; i++)
            branch->bytes += children[i].bytes;
    }
}

static int compare_shown(const void *left, const void *right)
{
    const struct shown *a = left;
    const struct shown *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

/* Pushes the children to show, in their order. Returns how many places the threshold hides. */
static uint32_t choose_children(struct massif_tree_builder *builder, uint32_t id)
{
    const struct profile *profile = builder->profile;
    if (builder->branches.items[id].first_child == 0)
        split(builder, id);
    const struct branch *parent = &builder->branches.items[id];
    size_t first = builder->shown.count;
    struct shown hidden = {.branch = NO_ID};
    uint32_t places = 0;
    for (uint32_t i = parent->first_child; i < parent->first_child + parent->child_count; i++) {
        const struct branch *child = &builder->branches.items[i];
        if (child->first_site >= builder->sites_begun)
            continue;
        if (child->bytes >= builder->least_bytes) {
            uint64_t address = massif_address(profile, &profile->frames.items[child->frame]);
            array_push(&builder->shown, (struct shown){child->bytes, address, i});
        } else {
            hidden.bytes += child->bytes;
            places++;
        }
    }
    if (places > 0)
        array_push(&builder->shown, hidden);
    if (builder->shown.count > first + 1)
        qsort(&builder->shown.items[first], builder->shown.count - first, sizeof hidden,
              compare_shown);
    return places;
}

static void add_threshold_line(struct massif_tree_builder *builder, int64_t bytes, uint32_t places,
                               uint32_t depth)
{
    char *line = xasprintf(" in %" PRIu32 " %s below massif's threshold (%.2f%%)", places,
                           places == 1 ? "place," : "places, all",
                           builder->profile->settings.threshold_percent);
    array_push(&builder->threshold_lines, line);
    array_push(&builder->nodes, (struct massif_node){bytes, line, 0, depth});
}

/* Adds the frame's node, or its chain of inlined calls. */
static void add_frame_nodes(struct massif_tree_builder *builder, const struct branch *branch,
                            uint32_t depth)
{
    const struct frame *frame = &builder->profile->frames.items[branch->frame];
    struct frame_notes *notes = &builder->frames[branch->frame];
    uint32_t count = massif_label_count(builder->profile, frame);
    if (notes->first_label == NO_ID) {
        notes->first_label = (uint32_t)builder->labels.count;
        for (uint32_t i = 0; i < count; i++)
            array_push(&builder->labels, massif_label_format(builder->profile, frame, i));
    }
    for (uint32_t i = 0; i < count; i++) {
        const char *label = builder->labels.items[notes->first_label + i];
        array_push(&builder->nodes, (struct massif_node){branch->bytes, label, 1, depth + i});
    }
}

/* The branch's own node is the last one so far. */
static void add_children(struct massif_tree_builder *builder, uint32_t id)
{
    size_t first = builder->shown.count;
    uint32_t places = choose_children(builder, id);
    size_t end = builder->shown.count;
    struct massif_node *parent = &builder->nodes.items[builder->nodes.count - 1];
    parent->child_count = (uint32_t)(end - first);
    uint32_t depth = parent->depth + 1;
    for (size_t i = first; i < end; i++) {
        struct shown child = builder->shown.items[i];
        if (child.branch == NO_ID) {
            add_threshold_line(builder, child.bytes, places, depth);
        } else {
            add_frame_nodes(builder, &builder->branches.items[child.branch], depth);
            add_children(builder, child.branch);
        }
    }
    builder->shown.count = first;
}

struct massif_tree massif_tree_build(struct massif_tree_builder *builder, size_t snapshot)
{
    const struct settings *settings = &builder->profile->settings;
    const struct snapshot *taken = &builder->profile->snapshots.items[snapshot];
    advance_to(builder, snapshot);
    sum_branches(builder);
    int64_t heap_bytes = builder->branches.items[0].bytes;
    double total = (double)(heap_bytes + taken->extra_bytes + taken->stacks_bytes);
    builder->least_bytes = heap_bytes == 0 ? settings->threshold_percent > 0
                                           : (int64_t)(total * settings->threshold_percent / 100);
    free_threshold_lines(builder);
    builder->nodes.count = 0;
    const char *root = settings->pages_as_heap ? MASSIF_PAGES_ROOT : MASSIF_HEAP_ROOT;
    array_push(&builder->nodes, (struct massif_node){.bytes = heap_bytes, .label = root});
    add_children(builder, 0);
    return (struct massif_tree){builder->nodes.items, builder->nodes.count};
}
