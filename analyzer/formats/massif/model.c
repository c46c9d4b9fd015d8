/* Derives the model from a Massif file's trees. A path down from a root is a stack, innermost call
 * first; the bytes of its last node that no child explains are a site's. */
#include <math.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/input.h"
#include "analyzer/formats/massif/label.h"
#include "analyzer/formats/massif/massif.h"
#include "analyzer/model/estimates.h"

#define NO_TREE "(in no tree)"

/* Paths are shared by all snapshots. Path 0 is the root. */
struct path {
    uint32_t callee, frame;
    uint32_t site; /* NO_ID until it holds bytes. */
};

struct site_state {
    uint32_t path;
    int64_t previous_bytes, bytes;
};

/* A node whose children are still being read. */
struct open_node {
    uint32_t path, depth;
    int64_t unexplained_bytes;
};

struct deriver {
    struct profile *profile;
    ARRAY(struct massif_label) labels;
    struct id_map label_ids;  /* By the address of the interned text. */
    struct id_map chain_ids;  /* Runs of labels, by (shorter run, label). */
    struct id_map frame_ids;  /* By chain. */
    struct id_map module_ids; /* By the address of the interned path. */
    struct id_map path_ids;   /* By (callee, frame). */
    ARRAY(struct path) paths;
    ARRAY(struct site_state) sites;
    ARRAY(uint32_t) held, held_before; /* The sites with bytes in this tree, and in the last. */
    ARRAY(struct open_node) open;
    uint64_t stack_frames; /* An upper bound, summed over the sites. */
    int64_t overfull_nodes;
};

static uint32_t label_id(struct deriver *deriver, const char *text)
{
    uint32_t fresh = (uint32_t)deriver->labels.count;
    uint32_t id = id_map_intern(&deriver->label_ids, (uintptr_t)text, fresh);
    if (id == fresh)
        array_push(&deriver->labels, massif_label_parse(deriver->profile, text));
    return id;
}

static struct massif_label label_of(struct deriver *deriver, const struct massif_node *node)
{
    uint32_t id = label_id(deriver, node->label);
    return deriver->labels.items[id];
}

/* Inlined calls make a chain of only children with one address and size. So does recursion, but
 * there the first label comes round again. */
static size_t chain_length(struct deriver *deriver, const struct massif_node *nodes)
{
    struct massif_label first = label_of(deriver, nodes);
    size_t length = 1;
    for (; first.address && first.kind == FRAME_CODE && nodes[length - 1].child_count == 1;
         length++) {
        const struct massif_node *next = &nodes[length];
        if (next->bytes != nodes->bytes || next->label == nodes->label ||
            label_of(deriver, next).address != first.address)
            break;
    }
    return length;
}

static uint32_t module_id(struct deriver *deriver, const char *path)
{
    struct profile *profile = deriver->profile;
    uint32_t fresh = (uint32_t)profile->modules.count;
    uint32_t id = id_map_intern(&deriver->module_ids, (uintptr_t)path, fresh);
    if (id == fresh)
        array_push(&profile->modules,
                   (struct module){.path = path, .size_bytes = UNMEASURED, .mtime_ns = UNMEASURED});
    return id;
}

static void add_frame(struct deriver *deriver, const struct massif_node *nodes, size_t length)
{
    struct profile *profile = deriver->profile;
    struct massif_label first = label_of(deriver, nodes);
    struct frame frame = {.kind = first.kind,
                          .module = first.object ? module_id(deriver, first.object) : NO_ID,
                          .offset = first.address,
                          .function_offset = first.address,
                          .first_location = (uint32_t)profile->locations.count};
    if (length > 1 || first.location.function || first.location.file)
        frame.location_count = (uint32_t)length;
    for (size_t i = 0; i < frame.location_count; i++)
        array_push(&profile->locations, label_of(deriver, &nodes[i]).location);
    array_push(&profile->frames, frame);
}

static uint32_t frame_id(struct deriver *deriver, const struct massif_node *nodes, size_t length)
{
    struct massif_label first = label_of(deriver, nodes);
    uint32_t chain = NO_ID;
    for (size_t i = 0; i < length; i++) {
        /* Threshold lines differ in their counts of places, but are all one note. */
        const char *text = first.kind == FRAME_NOTE ? first.location.function : nodes[i].label;
        chain = id_map_intern(&deriver->chain_ids, id_pair(chain, label_id(deriver, text)),
                              (uint32_t)deriver->chain_ids.count);
    }
    uint32_t fresh = (uint32_t)deriver->profile->frames.count;
    uint32_t id = id_map_intern(&deriver->frame_ids, chain, fresh);
    if (id == fresh)
        add_frame(deriver, nodes, length);
    return id;
}

static uint32_t path_id(struct deriver *deriver, uint32_t callee, uint32_t frame)
{
    uint32_t fresh = (uint32_t)deriver->paths.count;
    uint32_t id = id_map_intern(&deriver->path_ids, id_pair(callee, frame), fresh);
    if (id == fresh)
        array_push(&deriver->paths, (struct path){callee, frame, NO_ID});
    return id;
}

static void close_node(struct deriver *deriver)
{
    struct open_node node = deriver->open.items[--deriver->open.count];
    if (node.unexplained_bytes == 0)
        return;
    struct path *path = &deriver->paths.items[node.path];
    if (path->site >= deriver->sites.count) {
        path->site = (uint32_t)deriver->sites.count;
        array_push(&deriver->sites, (struct site_state){.path = node.path});
        deriver->stack_frames += node.depth;
    }
    struct site_state *site = &deriver->sites.items[path->site];
    if (site->bytes == 0)
        array_push(&deriver->held, path->site);
    site->bytes += node.unexplained_bytes;
}

/* The sites must sum to the heap, so a node gets no more than its parent has left. */
static void walk_tree(struct deriver *deriver, struct massif_tree tree, int64_t heap_bytes)
{
    array_push(&deriver->open, (struct open_node){.unexplained_bytes = heap_bytes});
    for (size_t i = 1, length; i < tree.count; i += length) {
        const struct massif_node *node = &tree.nodes[i];
        while (deriver->open.items[deriver->open.count - 1].depth >= node->depth)
            close_node(deriver);
        struct open_node *parent = &deriver->open.items[deriver->open.count - 1];
        bool overfull = node->bytes > parent->unexplained_bytes;
        int64_t bytes = overfull ? parent->unexplained_bytes : node->bytes;
        deriver->overfull_nodes += overfull;
        parent->unexplained_bytes -= bytes;
        length = chain_length(deriver, node);
        uint32_t path = path_id(deriver, parent->path, frame_id(deriver, node, length));
        array_push(&deriver->open, (struct open_node){path, node[length - 1].depth, bytes});
    }
    while (deriver->open.count > 0)
        close_node(deriver);
}

static void record_change(struct deriver *deriver, uint32_t id)
{
    struct site_state *site = &deriver->sites.items[id];
    if (site->bytes != site->previous_bytes)
        array_push(&deriver->profile->changes,
                   (struct change){id, site->bytes - site->previous_bytes});
    site->previous_bytes = site->bytes;
}

static void record_changes(struct deriver *deriver)
{
    for (size_t i = 0; i < deriver->held_before.count; i++)
        record_change(deriver, deriver->held_before.items[i]);
    deriver->held_before.count = 0;
    for (size_t i = 0; i < deriver->held.count; i++) {
        uint32_t site = deriver->held.items[i];
        record_change(deriver, site);
        deriver->sites.items[site].bytes = 0;
        array_push(&deriver->held_before, site);
    }
    deriver->held.count = 0;
}

static void add_snapshot(struct deriver *deriver, const struct massif_snapshot *from, double time)
{
    struct profile *profile = deriver->profile;
    const struct massif_source *source = profile->massif_source;
    struct snapshot *snapshot = profile_add_snapshot(profile);
    if (source->time_unit == TIME_MS)
        snapshot->time_ns = (int64_t)fmin(time * 1e6, (double)LIMIT_FIGURE);
    else
        snapshot->time_bytes = (int64_t)fmin(time, (double)LIMIT_FIGURE);
    snapshot->heap_bytes = from->values[MASSIF_HEAP];
    snapshot->extra_bytes = from->values[MASSIF_EXTRA];
    snapshot->stacks_bytes = from->values[MASSIF_STACKS];
    profile->settings.stacks |= snapshot->stacks_bytes > 0;
    if (from->kind == MASSIF_EMPTY)
        return;
    struct massif_tree tree = {source->nodes.items + from->first_node, from->node_count};
    profile->settings.pages_as_heap |= strstr(tree.nodes->label, MASSIF_PAGES_ROOT) != NULL;
    walk_tree(deriver, tree, snapshot->heap_bytes);
    record_changes(deriver);
    snapshot->detailed = snapshot->has_sites = true;
    snapshot->change_count = profile->changes.count - snapshot->first_change;
}

/* Valgrind marks a peak only as memory is freed, so the heap may go on rising after the mark, or
 * have none. The mark only settles ties, and then a tree does. */
static void mark_highest(struct profile *profile)
{
    const struct massif_source *source = profile->massif_source;
    const struct massif_snapshot *best = source->snapshots.items;
    for (const struct massif_snapshot *at = best;
         at < source->snapshots.items + source->snapshots.count; at++) {
        int64_t lead = at->values[MASSIF_HEAP] - best->values[MASSIF_HEAP];
        /* The highest of many estimates overstates the peak, and the marked one does not. */
        if (profile_is_sampled(profile) && (at->kind == MASSIF_PEAK || best->kind == MASSIF_PEAK))
            lead = at->kind == MASSIF_PEAK ? 1 : -1;
        if (lead > 0 || (lead == 0 && at->kind > best->kind))
            best = at;
    }
    profile->snapshots.items[best - source->snapshots.items].peak =
        best->values[MASSIF_HEAP] > 0 || best->kind == MASSIF_PEAK;
}

static void add_snapshots(struct deriver *deriver)
{
    struct profile *profile = deriver->profile;
    const struct massif_source *source = profile->massif_source;
    double latest = 0;
    int64_t early_snapshots = 0;
    for (size_t i = 0; i < source->snapshots.count; i++) {
        const struct massif_snapshot *snapshot = &source->snapshots.items[i];
        if (snapshot->time < latest)
            early_snapshots++;
        else
            latest = snapshot->time;
        add_snapshot(deriver, snapshot, latest);
    }
    mark_highest(profile);
    if (early_snapshots)
        profile_warn(profile, "time_goes_back", early_snapshots,
                     "time goes backwards in this file; its snapshots are taken in their order");
    if (deriver->overfull_nodes)
        profile_warn(profile, "tree_exceeds_heap", deriver->overfull_nodes,
                     "some tree nodes hold more than their parents; the excess is not counted");
}

/* A path's last frame is its stack's outermost, so walking back along it builds the stack. */
static void add_sites(struct deriver *deriver)
{
    struct profile *profile = deriver->profile;
    if (deriver->paths.items[0].site != NO_ID)
        deriver->paths.items[0].frame = profile_add_note_frame(profile, "(unattributed)");
    struct id_map stack_ids = {0};
    for (size_t i = 0; i < deriver->sites.count; i++) {
        uint32_t stack = 0;
        uint32_t path = deriver->sites.items[i].path;
        do {
            struct stack next = {.caller = stack, .frame = deriver->paths.items[path].frame};
            uint32_t fresh = (uint32_t)profile->stacks.count;
            stack = id_map_intern(&stack_ids, id_pair(next.caller, next.frame), fresh);
            if (stack == fresh)
                array_push(&profile->stacks, next);
            path = deriver->paths.items[path].callee;
        } while (path != 0);
        array_push(&profile->sites, (struct site){.stack = stack, .thread = NO_ID});
    }
    id_map_free(&stack_ids);
}

static void measure_at(struct profile *profile, enum measure measure, size_t snapshot)
{
    if (!profile->snapshots.items[snapshot].has_sites)
        return;
    int64_t *bytes = profile_site_bytes(profile, snapshot);
    for (size_t site = 0; site < profile->sites.count; site++)
        profile->sites.items[site].measures[measure] = bytes[site];
    profile->totals[measure] = profile->snapshots.items[snapshot].heap_bytes;
    free(bytes);
}

/* Where the peak has no tree, the nearest one stands in, and a site of its own takes the rest. So
 * every view has the true total. */
static void measure_peak(struct profile *profile)
{
    size_t peak = profile_peak_snapshot(profile), tree = profile_nearest_tree(profile, peak);
    measure_at(profile, MEASURE_PEAK_BYTES, tree);
    if (tree == peak)
        return;
    int64_t shown = profile->snapshots.items[tree].heap_bytes;
    int64_t rest = profile->snapshots.items[peak].heap_bytes - shown;
    array_push(&profile->sites, (struct site){.stack = profile->stacks.count,
                                              .thread = NO_ID,
                                              .measures[MEASURE_PEAK_BYTES] = rest});
    array_push(&profile->stacks, (struct stack){0, profile_add_note_frame(profile, NO_TREE)});
    profile->totals[MEASURE_PEAK_BYTES] += rest;
    profile_warn(
        profile, MASSIF_PEAK_WITHOUT_TREE, 1,
        "the highest snapshot, %zu, has no tree; the functions at the peak are those of the "
        "nearest that has one, snapshot %zu with %s, and the other %s are shown as " NO_TREE,
        peak, tree, text_bytes(shown).text, text_bytes(rest).text);
}

static void take_header(struct profile *profile)
{
    const struct massif_source *source = profile->massif_source;
    array_push(&profile->command, source->command);
    if (source->descriptions.count > 0) {
        const char *description = source->descriptions.items[0];
        profile->settings.description = description + strspn(description, " ");
        profile->settings.heap = !strstr(description, " --heap=no");
    }
    profile->settings.time_unit = source->time_unit;
    profile->settings.depth = LIMIT_DEPTH; /* Whatever was to be cut has been. */
}

bool massif_derive_model(struct input *input, struct profile *profile)
{
    struct deriver deriver = {.profile = profile};
    array_push(&deriver.paths, (struct path){0, NO_ID, NO_ID});
    take_header(profile);
    add_snapshots(&deriver);
    if (deriver.stack_frames < LIMIT_ROWS) {
        add_sites(&deriver);
        measure_peak(profile);
        measure_at(profile, MEASURE_LIVE_BYTES, profile->snapshots.count - 1);
    } else {
        input_fail(input, "its stacks have more frames in all than the limit of %d", LIMIT_ROWS);
    }
    id_map_free(&deriver.label_ids);
    id_map_free(&deriver.chain_ids);
    id_map_free(&deriver.frame_ids);
    id_map_free(&deriver.module_ids);
    id_map_free(&deriver.path_ids);
    array_free(&deriver.labels);
    array_free(&deriver.paths);
    array_free(&deriver.sites);
    array_free(&deriver.held);
    array_free(&deriver.held_before);
    array_free(&deriver.open);
    return !input->failed;
}
