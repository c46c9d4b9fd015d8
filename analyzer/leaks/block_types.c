#include "analyzer/leaks/block_types.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/symbols/variables.h"
#include "analyzer/types/layouts.h"
#include "analyzer/types/stack_types.h"
#include "analyzer/types/type_names.h"

enum { WORD = sizeof(uintptr_t), MOST_ROUNDS = 4, MOST_FIELDS = 3 };

/* How good the evidence for a block's type is. Better evidence replaces worse. */
enum evidence {
    NO_EVIDENCE,
    BY_SCALAR_POINTER, /* Any block may be seen through a char *. */
    BY_ARRAY_POINTER,
    BY_EXACT_POINTER,
    BY_ITSELF, /* Its stack, or its first words. */
    EVIDENCE_MASK = 7,
    IS_CONTESTED = 8, /* Its type has changed, so what was concluded from the old one is void. */
};

struct block_types {
    struct graph *graph;
    struct profile *profile;
    struct root_namer *namer;
    struct layouts *layouts;
    uint32_t *layout_ids;    /* By block; or NO_ID. With no evidence, the last that did not fit. */
    unsigned char *evidence; /* By block. */
    uint32_t *numbers;       /* By block, as in `site.type`. */
    ARRAY(uint32_t) queue;
    struct id_map headers, arrays; /* Names of structs that start larger blocks; and of arrays. */
    bool needs_round;
};

static enum evidence evidence_of(const struct block_types *types, uint32_t block)
{
    return types->evidence[block] & EVIDENCE_MASK;
}

static bool has_layout(const struct block_types *types, uint32_t block)
{
    return evidence_of(types, block) != NO_EVIDENCE && types->layout_ids[block] != NO_ID;
}

static bool has_pointers_among_data(struct block_types *types, uint32_t block, uint32_t layout)
{
    for (struct stream_cursor cursor = graph_pointers_of(types->graph, block);
         cursor.at < cursor.end;) {
        uint64_t word;
        stream_take_placed_pointer(&cursor, block, &word);
        if (layouts_slot(types->layouts, layout, word * WORD).kind == SLOT_DATA)
            return true;
    }
    return false;
}

static bool is_in(const struct id_map *names, const char *name)
{
    return id_map_get(names, (uintptr_t)name) != NO_ID;
}

static uint32_t stack_of_origin(const struct block_types *types, uint32_t origin)
{
    return types->profile->sites.items[types->graph->origins.items[origin].site].stack;
}

/* A class that is only named after `new` may be missing from the debug information. */
static bool is_from_single_new(const struct block_types *types, uint32_t block)
{
    const char *callee = profile_callee(
        types->profile, stack_of_origin(types, types->graph->origin_ids.items[block]));
    return callee && starts_with(callee, "_Znw");
}

/* A pointer to a struct may also be one to a larger struct that starts with it. So a block is an
 * array only if nothing speaks of that: no such struct, no other block that the size does not
 * divide, no `new` without brackets, and no pointer where the array would have none. */
static enum evidence judge_fit(struct block_types *types, uint32_t block, uint32_t layout)
{
    struct layout_facts facts = layouts_facts(types->layouts, layout);
    uint64_t size = graph_size(types->graph, block), bytes = (uint64_t)facts.bytes;
    if (!facts.name || facts.bytes <= 0 || facts.kind == LAYOUT_ARRAY || size == 0 ||
        (facts.is_library && strstr(facts.name, "::_")))
        return NO_EVIDENCE;
    bool is_compound = facts.kind == LAYOUT_STRUCT || facts.kind == LAYOUT_OPAQUE;
    if (is_compound && (size == bytes || (facts.is_flexible && size > bytes)))
        return BY_EXACT_POINTER;
    if (is_compound && size % bytes && size > bytes && !is_in(&types->headers, facts.name)) {
        id_map_intern(&types->headers, (uintptr_t)facts.name, 0);
        types->needs_round |= is_in(&types->arrays, facts.name);
    }
    if (size % bytes ||
        (is_compound && (facts.is_linked || is_in(&types->headers, facts.name) ||
                         is_from_single_new(types, block) ||
                         layouts_begins_another(types->layouts, layout, size))) ||
        has_pointers_among_data(types, block, layout))
        return NO_EVIDENCE;
    if (is_compound)
        id_map_intern(&types->arrays, (uintptr_t)facts.name, 0);
    return facts.kind == LAYOUT_SCALAR ? BY_SCALAR_POINTER : BY_ARRAY_POINTER;
}

static bool are_alike(struct block_types *types, uint32_t one, uint32_t other)
{
    if (one == other || one == NO_ID)
        return one == other;
    struct layout_facts a = layouts_facts(types->layouts, one),
                        b = layouts_facts(types->layouts, other);
    return a.name == b.name && a.bytes == b.bytes;
}

/* Two pointers that disagree, with evidence that is as good, leave the block with no type. */
static void follow(struct block_types *types, struct slot slot, struct pointer pointer)
{
    uint32_t block = pointer.block;
    enum evidence had = evidence_of(types, block);
    if (slot.target == NO_ID || pointer.offset || had == BY_ITSELF ||
        are_alike(types, types->layout_ids[block], slot.target))
        return;
    enum evidence has = judge_fit(types, block, slot.target);
    if (had == NO_EVIDENCE && has == NO_EVIDENCE)
        types->layout_ids[block] = slot.target;
    if (has == NO_EVIDENCE || has < had || (has == had && types->layout_ids[block] == NO_ID))
        return;
    types->layout_ids[block] = has == had ? NO_ID : slot.target;
    types->evidence[block] = (unsigned char)(has | (had > BY_SCALAR_POINTER ? IS_CONTESTED : 0));
    types->needs_round |= had > BY_SCALAR_POINTER;
    if (has > had && has > BY_SCALAR_POINTER)
        array_push(&types->queue, block);
}

static void follow_block(struct block_types *types, uint32_t block)
{
    uint32_t layout = types->layout_ids[block];
    for (struct stream_cursor cursor = graph_pointers_of(types->graph, block);
         layout != NO_ID && cursor.at < cursor.end;) {
        uint64_t word;
        struct pointer pointer = stream_take_placed_pointer(&cursor, block, &word);
        if (pointer.offset == 0 && evidence_of(types, pointer.block) != BY_ITSELF)
            follow(types, layouts_slot(types->layouts, layout, word * WORD), pointer);
    }
}

/* Reading all their debug information is slow, and tells only of a few buffers. */
static bool is_system_library(const char *path)
{
    return strstr(path, "/libc.so") || strstr(path, "/ld-linux") || is_allocators_library(path);
}

static void follow_variables(struct block_types *types)
{
    const struct graph *graph = types->graph;
    for (size_t i = 0; i < graph->root_areas.count; i++) {
        const struct root_area *area = &graph->root_areas.items[i];
        const struct root_set *set = &graph->root_sets.items[area->root_set];
        if (set->kind != ROOT_SET_MODULE || is_system_library(graph->texts.items + set->name))
            continue;
        struct variables *variables = root_namer_variables(types->namer, (uint32_t)area->root_set);
        for (struct root_walk walk = graph_roots_in(graph, area); graph_next_root(&walk);) {
            uint64_t offset = walk.address - set->bias;
            uint32_t id = variables_find(variables, offset);
            Dwarf_Die type = id == NO_ID ? (Dwarf_Die){0} : variables_entry(variables, id);
            if (!type.addr || !entry_type(&type))
                continue;
            uint32_t layout = layouts_add(types->layouts, variables_files(variables), type);
            follow(types,
                   layouts_slot(types->layouts, layout, offset - variables_start(variables, id)),
                   walk.pointer);
        }
    }
}

static void follow_all(struct block_types *types)
{
    uint32_t count = (uint32_t)types->graph->sizes.count;
    for (uint32_t block = 0; types->needs_round && block < count; block++)
        if (types->evidence[block] < BY_ITSELF) {
            types->evidence[block] = NO_EVIDENCE;
            types->layout_ids[block] = NO_ID;
        }
    types->needs_round = false;
    for (uint32_t block = 0; block < count; block++)
        if (types->evidence[block] >= BY_ITSELF)
            follow_block(types, block);
    follow_variables(types);
    while (types->queue.count > 0)
        follow_block(types, types->queue.items[--types->queue.count]);
}

static void take_types_of_stacks(struct block_types *types, struct symbolizer *symbolizer)
{
    const struct graph *graph = types->graph;
    struct stack_element *elements = stack_types_elements(symbolizer, types->profile);
    uint32_t *layouts = xcalloc(graph->origins.count, sizeof *layouts);
    for (size_t i = 0; i < graph->origins.count; i++) {
        struct stack_element element = elements[graph->origins.items[i].site];
        layouts[i] =
            element.type.addr ? layouts_add(types->layouts, element.files, element.type) : NO_ID;
    }
    for (size_t block = 0; block < graph->sizes.count; block++) {
        uint32_t origin = graph->origin_ids.items[block];
        types->layout_ids[block] = layouts[origin];
        if (types->profile->sites.items[graph->origins.items[origin].site].type)
            types->evidence[block] = BY_ITSELF;
    }
    free(layouts);
    free(elements);
}

/* What the innermost function at the frame returns a pointer to. */
static uint32_t returned_layout(struct block_types *types, struct symbolizer *symbolizer,
                                const struct frame *frame)
{
    if (frame->kind != FRAME_CODE || frame->module == NO_ID)
        return NO_ID;
    struct module_files *files =
        symbolizer_module_files(symbolizer, &types->profile->modules.items[frame->module]);
    struct source_locations places = {0};
    module_files_find(files, frame->offset, &places);
    Dwarf_Die type = places.list.count ? places.list.items->entry : (Dwarf_Die){0};
    array_free(&places.list);
    bool is_known = type.addr && !symbol_table_is_folded(&files->symbols, frame->offset) &&
                    entry_type(&type) && type_peel(&type) &&
                    dwarf_tag(&type) == DW_TAG_pointer_type && entry_type(&type);
    return is_known ? layouts_add(types->layouts, files, type) : NO_ID;
}

/* What the pointers have shown of the blocks that one call of the allocator made. */
struct maker {
    uint32_t layout;
    bool is_seen, is_refuted, is_checked;
};

/* No pointer leads to a lost block. It is a T all the same if its function returns a T *, it is as
 * large as a T, and pointers have shown T, and nothing else, for others from that very call. Its
 * own pointers are not followed, since those of a lost block often dangle. */
static void take_types_of_makers(struct block_types *types, struct symbolizer *symbolizer)
{
    const struct graph *graph = types->graph;
    const struct profile *profile = types->profile;
    struct maker *makers = xcalloc(profile->frames.count, sizeof *makers);
    uint32_t *frames = xcalloc(graph->origins.count, sizeof *frames);
    for (uint32_t i = 0; i < graph->origins.count; i++) {
        uint32_t stack = stack_of_origin(types, i);
        frames[i] = stack ? profile->stacks.items[stack].frame : NO_ID;
    }
    for (uint32_t block = 0; block < graph->sizes.count; block++) {
        uint32_t frame = frames[graph->origin_ids.items[block]], layout = types->layout_ids[block];
        if (frame == NO_ID || evidence_of(types, block) <= BY_SCALAR_POINTER ||
            makers[frame].is_refuted)
            continue;
        struct maker *maker = &makers[frame];
        maker->is_refuted = evidence_of(types, block) != BY_EXACT_POINTER || layout == NO_ID ||
                            (maker->is_seen && !are_alike(types, maker->layout, layout));
        maker->layout = layout;
        maker->is_seen = true;
    }
    for (uint32_t block = 0; block < graph->sizes.count; block++) {
        uint32_t frame = frames[graph->origin_ids.items[block]];
        if (frame == NO_ID || types->evidence[block] || types->layout_ids[block] != NO_ID ||
            !makers[frame].is_seen)
            continue;
        struct maker *maker = &makers[frame];
        if (!maker->is_refuted && !maker->is_checked) {
            uint32_t returned = returned_layout(types, symbolizer, &profile->frames.items[frame]);
            maker->is_refuted = !are_alike(types, returned, maker->layout);
            maker->is_checked = true;
        }
        if (maker->is_refuted ||
            (uint64_t)layouts_facts(types->layouts, maker->layout).bytes !=
                graph_size(graph, block) ||
            has_pointers_among_data(types, block, maker->layout))
            continue;
        types->layout_ids[block] = maker->layout;
        types->evidence[block] = BY_EXACT_POINTER;
    }
    free(frames);
    free(makers);
}

/* The class whose vtable lies at the address, by its symbol. */
static uint32_t class_of_vtable(struct block_types *types, uint64_t address)
{
    static const char prefix[] = "vtable for ";
    const struct graph *graph = types->graph;
    uint32_t nearest = NO_ID;
    for (uint32_t i = 0; i < graph->root_sets.count; i++) {
        const struct root_set *set = &graph->root_sets.items[i];
        if (set->kind == ROOT_SET_MODULE && set->bias <= address &&
            (nearest == NO_ID || set->bias > graph->root_sets.items[nearest].bias))
            nearest = i;
    }
    struct variables *variables =
        nearest == NO_ID ? NULL : root_namer_variables(types->namer, nearest);
    uint32_t id = variables
                      ? variables_find(variables, address - graph->root_sets.items[nearest].bias)
                      : NO_ID;
    char *symbol = id == NO_ID ? NULL : variables_name(variables, id);
    uint32_t layout = NO_ID;
    if (symbol && strncmp(symbol, prefix, strlen(prefix)) == 0) {
        char *name = tidy_cxx_name(symbol + strlen(prefix));
        layout = layouts_find_class(types->layouts, variables_files(variables), name);
        free(name);
    }
    free(symbol);
    return layout;
}

static uint32_t add_object_type(struct block_types *types, const char *name)
{
    return profile_add_type(types->profile, (struct type){name, TYPE_OBJECT, UNMEASURED});
}

/* A block that starts with a vtable may be an arena, or an object whose first member has one. So it
 * must be just as large as the class. */
static void take_types_of_first_words(struct block_types *types)
{
    const struct graph *graph = types->graph;
    uint32_t *layouts = xcalloc(graph->tags.count, sizeof *layouts);
    uint32_t *numbers = xcalloc(graph->tags.count, sizeof *numbers);
    for (size_t i = 0; i < graph->tags.count; i++) {
        const struct tag *tag = &graph->tags.items[i];
        layouts[i] = tag->vtable ? class_of_vtable(types, tag->vtable) : NO_ID;
    }
    for (size_t i = 0; i < graph->tagged_blocks.count; i++) {
        struct tagged_block tagged = graph->tagged_blocks.items[i];
        const struct tag *tag = &graph->tags.items[tagged.tag];
        const char *name = tag->vtable ? NULL : graph->texts.items + tag->name;
        if (layouts[tagged.tag] != NO_ID) {
            struct layout_facts facts = layouts_facts(types->layouts, layouts[tagged.tag]);
            name = (uint64_t)facts.bytes == graph_size(graph, tagged.block) ? facts.name : NULL;
        }
        if (!name || types->evidence[tagged.block])
            continue;
        if (!numbers[tagged.tag])
            numbers[tagged.tag] = add_object_type(types, name);
        types->numbers[tagged.block] = numbers[tagged.tag];
        types->layout_ids[tagged.block] = layouts[tagged.tag];
        types->evidence[tagged.block] = BY_ITSELF;
    }
    free(numbers);
    free(layouts);
}

static void number_types_of_pointers(struct block_types *types)
{
    struct id_map numbers = {0};
    for (uint32_t block = 0; block < types->graph->sizes.count; block++) {
        if (!has_layout(types, block) || evidence_of(types, block) == BY_ITSELF)
            continue;
        bool is_array = evidence_of(types, block) != BY_EXACT_POINTER;
        uint64_t key = id_pair(types->layout_ids[block], is_array);
        types->numbers[block] = id_map_get(&numbers, key);
        if (types->numbers[block] != NO_ID)
            continue;
        char *name = concat(layouts_facts(types->layouts, types->layout_ids[block]).name,
                            is_array ? "[]" : "", NULL);
        types->numbers[block] = id_map_intern(&numbers, key, add_object_type(types, name));
        free(name);
    }
    id_map_free(&numbers);
}

struct block_types *block_types_find(struct graph *graph, struct profile *profile,
                                     struct root_namer *namer, struct symbolizer *symbolizer)
{
    size_t count = graph->sizes.count, bytes = count * sizeof(uint32_t);
    struct block_types *types = xmalloc(sizeof *types);
    *types = (struct block_types){graph,
                                  profile,
                                  namer,
                                  layouts_new(),
                                  .layout_ids = prefer_huge_pages(xcalloc(1, bytes), bytes),
                                  .evidence = prefer_huge_pages(xcalloc(count, 1), count),
                                  .numbers = prefer_huge_pages(xcalloc(1, bytes), bytes)};
    take_types_of_stacks(types, symbolizer);
    take_types_of_first_words(types);
    for (int round = 0; round < MOST_ROUNDS && (round == 0 || types->needs_round); round++) {
        progress_show("finding types", (uint64_t)round, MOST_ROUNDS);
        follow_all(types);
    }
    take_types_of_makers(types, symbolizer);
    number_types_of_pointers(types);
    divide_sites_by_type(graph, profile, types->numbers);
    free(types->numbers);
    array_free(&types->queue);
    return types;
}

struct field_namer {
    struct block_types *types;
    struct id_map seen;
    unsigned char *counts; /* By path node. */
    const char **latest;   /* By path node: the owner and the member that were last seen. */
};

static void add_field(struct field_namer *namer, uint32_t path_node, struct slot slot)
{
    struct profile *profile = namer->types->profile;
    const char **latest = &namer->latest[2 * (size_t)path_node];
    if (latest[0] == slot.owner && latest[1] == slot.member)
        return;
    latest[0] = slot.owner;
    latest[1] = slot.member;
    uint64_t key = number_hash(text_hash((uintptr_t)slot.owner, slot.member), path_node);
    uint32_t fresh = (uint32_t)namer->seen.count;
    if (id_map_intern(&namer->seen, key, fresh) != fresh)
        return;
    char *name = namer->counts[path_node]++ < MOST_FIELDS
                     ? concat(slot.owner, ".", slot.member, NULL)
                     : xstrdup("...");
    array_push(&profile->inspection->path_fields,
               (struct path_field){path_node, profile_text(profile, name)});
    free(name);
}

static int compare_fields(const void *left, const void *right)
{
    const struct path_field *a = left, *b = right;
    if (a->path_node != b->path_node)
        return a->path_node < b->path_node ? -1 : 1;
    int order = (*a->name == '.') - (*b->name == '.');
    return order ? order : strcmp(a->name, b->name);
}

void block_types_name_fields(struct block_types *types, const uint32_t *path_nodes)
{
    const struct inspection *inspection = types->profile->inspection;
    struct field_namer namer = {
        types, .counts = xcalloc(inspection->path_nodes.count, 1),
        .latest = xcalloc(inspection->path_nodes.count, 2 * sizeof *namer.latest)};
    for (uint32_t block = 0; block < types->graph->sizes.count; block++) {
        if (!has_layout(types, block) || path_nodes[block] == NO_ID)
            continue;
        for (struct stream_cursor cursor = graph_pointers_of(types->graph, block);
             cursor.at < cursor.end;) {
            uint64_t word;
            uint32_t node = path_nodes[stream_take_placed_pointer(&cursor, block, &word).block];
            if (node == NO_ID || inspection->path_nodes.items[node].parent != path_nodes[block] ||
                namer.counts[node] > MOST_FIELDS)
                continue;
            struct slot slot = layouts_slot(types->layouts, types->layout_ids[block], word * WORD);
            if (slot.member && slot.kind != SLOT_DATA)
                add_field(&namer, node, slot);
        }
    }
    if (inspection->path_fields.count > 0)
        qsort(inspection->path_fields.items, inspection->path_fields.count,
              sizeof(struct path_field), compare_fields);
    id_map_free(&namer.seen);
    free(namer.counts);
    free(namer.latest);
}

void block_types_free(struct block_types *types)
{
    layouts_free(types->layouts);
    id_map_free(&types->headers);
    id_map_free(&types->arrays);
    free(types->layout_ids);
    free(types->evidence);
    free(types);
}
