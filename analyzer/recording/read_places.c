/* Nodes become stacks, with their frames and modules; only those that a site or a failure needs.
 * massline's own frames are left out. */
#include <stdio.h>
#include <string.h>

#include "analyzer/model/python_frames.h"
#include "analyzer/recording/reader.h"

enum { LONGEST_LINE = 2 * REC_MAX_DEPTH, OWN_FRAME = NO_ID - 1 };

struct node_group {
    const uint32_t *words;
    uint32_t count;
    bool has_word_before;
};

struct places {
    const struct recording *recording;
    struct profile *profile;
    struct node_group *groups;
    size_t group_count;
    uint32_t *stack_of_node; /* Plus one. */
    struct id_map frames, modules, threads;
};

static uint32_t add_module(struct places *places, uint32_t id)
{
    uint32_t known = id_map_get(&places->modules, id);
    struct module_view view;
    if (known != NO_ID || !recording_module(places->recording, id, &view))
        return known;
    if (view.is_massline)
        return id_map_intern(&places->modules, id, OWN_FRAME);
    struct profile *profile = places->profile;
    view.module.path = profile_text(profile, view.module.path);
    view.module.build_id = profile_text(profile, view.module.build_id);
    array_push(&profile->modules, view.module);
    return id_map_intern(&places->modules, id, (uint32_t)profile->modules.count - 1);
}

/* NULL if there is no such text. */
static const char *find_text(const struct places *places, uint32_t id)
{
    const struct rec_record *record = recording_record(places->recording, id);
    return record && record->kind == REC_TEXT
               ? profile_text(places->profile, ((const struct rec_text *)record)->text)
               : NULL;
}

static uint32_t add_frame(struct places *places, uint32_t id)
{
    struct profile *profile = places->profile;
    const struct rec_record *record = recording_record(places->recording, id);
    struct frame frame = {.module = NO_ID};
    if (record && record->kind == REC_FRAME) {
        const struct rec_frame *code = (const struct rec_frame *)record;
        frame.module = add_module(places, code->module);
        frame.offset = code->offset;
        frame.function_offset = code->function_offset;
        if (frame.module == OWN_FRAME)
            return id_map_intern(&places->frames, id, OWN_FRAME);
    } else if (record && (record->kind == REC_TEXT || record->kind == REC_REGION)) {
        const char *text = profile_text(profile, ((const struct rec_text *)record)->text);
        frame.kind = record->kind == REC_TEXT ? FRAME_NOTE : FRAME_REGION;
        frame.first_location = (uint32_t)profile->locations.count;
        frame.location_count = 1;
        array_push(&profile->locations, (struct location){.function = text});
    } else if (record && record->kind == REC_SOURCE) {
        const struct rec_source *source = (const struct rec_source *)record;
        const char *name = find_text(places, source->function);
        const char *file = find_text(places, source->file);
        if (!name || !file)
            return NO_ID;
        frame = python_frame_new(
            profile, (struct location){name, file, source->line, source->first_line, file, name});
    } else {
        return NO_ID;
    }
    array_push(&profile->frames, frame);
    return id_map_intern(&places->frames, id, (uint32_t)profile->frames.count - 1);
}

/* The word of the node's frame, which has one before it; NULL if there is no such node. */
static const uint32_t *node_word(const struct places *places, uint32_t node)
{
    size_t index = node % REC_NODE_GROUP;
    const struct node_group *group =
        node / REC_NODE_GROUP < places->group_count ? &places->groups[node / REC_NODE_GROUP] : NULL;
    return group && index < group->count && (index > 0 || group->has_word_before)
               ? &group->words[index]
               : NULL;
}

/* NO_ID if the line of parents is broken, or has no end. */
static uint32_t add_stack(struct places *places, uint32_t node)
{
    struct {
        uint32_t node, frame;
    } line[LONGEST_LINE];
    size_t length = 0;
    while (node != 0) {
        const uint32_t *word = node_word(places, node);
        if (!word || length == LONGEST_LINE)
            return NO_ID;
        if (places->stack_of_node[node])
            break;
        line[length].node = node;
        line[length++].frame = *word;
        node = word[-1] >= REC_NO_FRAME ? word[-1] - REC_NO_FRAME : node - 1;
    }
    uint32_t stack = node ? places->stack_of_node[node] - 1 : 0;
    while (length-- > 0) {
        uint32_t id = line[length].frame, frame = id_map_get(&places->frames, id);
        if (frame == NO_ID && (frame = add_frame(places, id)) == NO_ID)
            return NO_ID;
        if (frame != OWN_FRAME) {
            array_push(&places->profile->stacks, (struct stack){stack, frame});
            stack = (uint32_t)places->profile->stacks.count - 1;
        }
        places->stack_of_node[line[length].node] = stack + 1;
    }
    return stack;
}

static uint32_t add_thread(struct places *places, uint32_t number, const char *name, int64_t tid)
{
    struct profile *profile = places->profile;
    uint32_t id = id_map_intern(&places->threads, number, (uint32_t)profile->threads.count);
    if (id == profile->threads.count)
        array_push(&profile->threads, (struct thread){profile_text(profile, name), tid});
    return id;
}

static uint32_t find_thread(struct places *places, uint32_t number)
{
    return add_thread(places, number,
                      number == REC_THREAD_INHERITED ? INHERITED_THREAD_NAME : "(other threads)",
                      UNMEASURED);
}

static void read_thread(struct places *places, const struct rec_thread *thread)
{
    char name[sizeof thread->name];
    snprintf(name, sizeof name, "%.*s", (int)sizeof name - 1, thread->name);
    add_thread(places, thread->number, name, thread->tid > 0 ? thread->tid : UNMEASURED);
}

static void index_nodes(struct places *places, const struct chunk_view *chunk)
{
    const uint32_t *words = (const uint32_t *)chunk->bytes, count = chunk->size / sizeof *words;
    size_t group = chunk->first_id / REC_NODE_GROUP;
    for (uint32_t at = 0; at < count && group < places->group_count; at += REC_NODE_GROUP)
        places->groups[group++] = (struct node_group){words + at, count - at, at > 0};
}

static void index_chunks(struct places *places)
{
    const struct recording *recording = places->recording;
    size_t node_count = recording_id_limit(recording, REC_CHUNK_NODES), word_count = 1;
    places->group_count = node_count / REC_NODE_GROUP;
    places->groups = xcalloc(places->group_count, sizeof *places->groups);
    places->stack_of_node = xcalloc(node_count, sizeof *places->stack_of_node);
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        if (chunk.kind == REC_CHUNK_NODES) {
            index_nodes(places, &chunk);
            word_count += chunk.size / sizeof(uint32_t);
        }
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            if (record->kind == REC_THREAD)
                read_thread(places, (const struct rec_thread *)record);
    }
    array_reserve(&places->profile->stacks, word_count);
}

static void read_failures(struct places *places)
{
    const struct rec_header *header = places->recording->header;
    struct profile *profile = places->profile;
    profile->failed_allocations = figure((int64_t)header->counts[REC_FAILED_ALLOCATIONS]);
    for (int kind = 0; profile->failed_allocations > 0 && kind < FAILURE_KINDS; kind++) {
        struct rec_failure failed = header->failures[kind];
        uint32_t stack = add_stack(places, failed.node);
        bool is_limited = failed.limit_bytes != UINT64_MAX;
        profile->failures[kind] = (struct failure){
            .size_bytes = failed.size_bytes,
            .stack = stack == NO_ID ? 0 : stack,
            .thread = find_thread(places, failed.thread % 2 ? REC_THREAD_OTHERS : failed.thread),
            .time_ns = figure((int64_t)failed.time_ns),
            .live_bytes = figure(failed.live_bytes),
            .limit_bytes = is_limited ? figure((int64_t)failed.limit_bytes) : UNMEASURED,
            .own_bytes = figure((int64_t)failed.own_bytes),
            .tipped_by_massline = is_limited && failed.size_bytes <= failed.limit_bytes &&
                                  failed.address_space <= failed.limit_bytes - failed.size_bytes,
        };
    }
}

static void read_pools(struct places *places)
{
    for (struct chunk_view chunk = {0}; recording_next_chunk(places->recording, &chunk);) {
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS &&
             (record = chunk_take_record(places->recording, &chunk));) {
            const struct rec_pool *pool = (const struct rec_pool *)record;
            if (record->kind != REC_POOL)
                continue;
            uint32_t stack = add_stack(places, pool->node);
            array_push(&places->profile->pools,
                       (struct pool){pool->address, stack == NO_ID ? 0 : stack,
                                     figure(pool->pieces), figure(pool->used_bytes),
                                     figure(pool->unused_bytes), figure(pool->most_used_bytes),
                                     figure(pool->unused_bytes_then)});
        }
    }
}

bool read_places(struct reader *reader)
{
    struct places places = {.recording = reader->recording, .profile = reader->profile};
    index_chunks(&places);
    bool is_whole = true;
    uint32_t number = NO_ID, thread = NO_ID;
    for (size_t i = 0; is_whole && i < reader->profile->sites.count; i++) {
        struct site *site = &reader->profile->sites.items[i];
        if (site->thread != number)
            thread = find_thread(&places, number = site->thread);
        site->thread = thread;
        site->stack = add_stack(&places, site->stack);
        is_whole = site->stack != NO_ID;
    }
    read_failures(&places);
    read_pools(&places);
    free(places.groups);
    free(places.stack_of_node);
    id_map_free(&places.frames);
    id_map_free(&places.modules);
    id_map_free(&places.threads);
    return is_whole;
}
