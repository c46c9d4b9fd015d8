/* Nodes become stacks, with their frames and modules; only those that something refers to.
 * massline's own frames are left out. */
#include <stdio.h>
#include <string.h>

#include "analyzer/model/python_frames.h"
#include "analyzer/recording/reader.h"
#include "callees.h"

enum { LONGEST_CHAIN = 2 * REC_MAX_DEPTH, OWN_FRAME = NO_ID - 1 };

struct node_group {
    const uint32_t *words;
    uint32_t count;
    bool has_word_before;
};

struct stack_reader {
    const struct recording *recording;
    struct profile *profile;
    struct node_group *groups;
    size_t group_count;
    uint32_t *stack_of_node; /* Plus one. */
    struct id_map frames, modules, threads;
};

static uint32_t add_module(struct stack_reader *stacks, uint32_t id)
{
    uint32_t known = id_map_get(&stacks->modules, id);
    struct module_view view;
    if (known != NO_ID || !recording_module(stacks->recording, id, &view))
        return known;
    if (view.is_massline)
        return id_map_intern(&stacks->modules, id, OWN_FRAME);
    struct profile *profile = stacks->profile;
    view.module.path = profile_text(profile, view.module.path);
    view.module.build_id = profile_text(profile, view.module.build_id);
    array_push(&profile->modules, view.module);
    return id_map_intern(&stacks->modules, id, (uint32_t)profile->modules.count - 1);
}

/* NULL if there is no such text. */
static const char *find_text(const struct stack_reader *stacks, uint32_t id)
{
    const struct rec_record *record = recording_record(stacks->recording, id);
    return record && record->kind == REC_TEXT
               ? profile_text(stacks->profile, ((const struct rec_text *)record)->text)
               : NULL;
}

static uint32_t add_frame(struct stack_reader *stacks, uint32_t id)
{
    struct profile *profile = stacks->profile;
    const struct rec_record *record = recording_record(stacks->recording, id);
    struct frame frame = {.module = NO_ID};
    if (record && record->kind == REC_FRAME) {
        const struct rec_frame *code = (const struct rec_frame *)record;
        frame.module = add_module(stacks, code->module);
        frame.offset = code->offset;
        frame.function_offset = code->function_offset;
        if (code->callee != NO_CALLEE && code->callee < CALLEE_COUNT)
            frame.callee = profile_text(profile, callee_symbol(code->callee));
        if (frame.module == OWN_FRAME)
            return id_map_intern(&stacks->frames, id, OWN_FRAME);
    } else if (record && (record->kind == REC_TEXT || record->kind == REC_REGION)) {
        const char *text = profile_text(profile, ((const struct rec_text *)record)->text);
        frame.kind = record->kind == REC_TEXT ? FRAME_NOTE : FRAME_REGION;
        frame.first_location = (uint32_t)profile->locations.count;
        frame.location_count = 1;
        array_push(&profile->locations, (struct location){.function = text});
    } else if (record && record->kind == REC_SOURCE) {
        const struct rec_source *source = (const struct rec_source *)record;
        const char *name = find_text(stacks, source->function);
        const char *file = find_text(stacks, source->file);
        if (!name || !file)
            return NO_ID;
        frame = python_frame_new(profile, (struct location){name, file, source->line,
                                                            source->first_line, file, name, NULL});
    } else {
        return NO_ID;
    }
    array_push(&profile->frames, frame);
    return id_map_intern(&stacks->frames, id, (uint32_t)profile->frames.count - 1);
}

/* The word of the node's frame, which has one before it; NULL if there is no such node. */
static const uint32_t *node_word(const struct stack_reader *stacks, uint32_t node)
{
    size_t index = node % REC_NODE_GROUP;
    const struct node_group *group =
        node / REC_NODE_GROUP < stacks->group_count ? &stacks->groups[node / REC_NODE_GROUP] : NULL;
    return group && index < group->count && (index > 0 || group->has_word_before)
               ? &group->words[index]
               : NULL;
}

/* NO_ID if the chain of parents is broken, or has no end. */
static uint32_t add_stack(struct stack_reader *stacks, uint32_t node)
{
    struct {
        uint32_t node, frame;
    } chain[LONGEST_CHAIN];
    size_t length = 0;
    while (node != 0) {
        const uint32_t *word = node_word(stacks, node);
        if (!word || length == LONGEST_CHAIN)
            return NO_ID;
        if (stacks->stack_of_node[node])
            break;
        chain[length].node = node;
        chain[length++].frame = *word;
        node = word[-1] >= REC_NO_FRAME ? word[-1] - REC_NO_FRAME : node - 1;
    }
    uint32_t stack = node ? stacks->stack_of_node[node] - 1 : 0;
    while (length-- > 0) {
        uint32_t id = chain[length].frame, frame = id_map_get(&stacks->frames, id);
        if (frame == NO_ID && (frame = add_frame(stacks, id)) == NO_ID)
            return NO_ID;
        if (frame != OWN_FRAME) {
            array_push(&stacks->profile->stacks, (struct stack){stack, frame});
            stack = (uint32_t)stacks->profile->stacks.count - 1;
        }
        stacks->stack_of_node[chain[length].node] = stack + 1;
    }
    return stack;
}

static uint32_t add_thread(struct stack_reader *stacks, uint32_t number, const char *name,
                           int64_t tid)
{
    struct profile *profile = stacks->profile;
    uint32_t id = id_map_intern(&stacks->threads, number, (uint32_t)profile->threads.count);
    if (id == profile->threads.count)
        array_push(&profile->threads, (struct thread){profile_text(profile, name), tid});
    return id;
}

static uint32_t find_thread(struct stack_reader *stacks, uint32_t number)
{
    return add_thread(stacks, number,
                      number == REC_THREAD_INHERITED ? INHERITED_THREAD_NAME : "(other threads)",
                      UNMEASURED);
}

static void read_thread(struct stack_reader *stacks, const struct rec_thread *thread)
{
    char name[sizeof thread->name];
    snprintf(name, sizeof name, "%.*s", (int)sizeof name - 1, thread->name);
    add_thread(stacks, thread->number, name, thread->tid > 0 ? thread->tid : UNMEASURED);
}

static void index_nodes(struct stack_reader *stacks, const struct chunk_view *chunk)
{
    const uint32_t *words = (const uint32_t *)chunk->bytes, count = chunk->size / sizeof *words;
    size_t group = chunk->first_id / REC_NODE_GROUP;
    for (uint32_t at = 0; at < count && group < stacks->group_count; at += REC_NODE_GROUP)
        stacks->groups[group++] = (struct node_group){words + at, count - at, at > 0};
}

static void index_chunks(struct stack_reader *stacks)
{
    const struct recording *recording = stacks->recording;
    size_t node_count = recording_id_limit(recording, REC_CHUNK_NODES), word_count = 1;
    stacks->group_count = node_count / REC_NODE_GROUP;
    stacks->groups = xcalloc(stacks->group_count, sizeof *stacks->groups);
    stacks->stack_of_node = xcalloc(node_count, sizeof *stacks->stack_of_node);
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        if (chunk.kind == REC_CHUNK_NODES) {
            index_nodes(stacks, &chunk);
            word_count += chunk.size / sizeof(uint32_t);
        }
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            if (record->kind == REC_THREAD)
                read_thread(stacks, (const struct rec_thread *)record);
    }
    array_reserve(&stacks->profile->stacks, word_count);
}

static void read_failures(struct stack_reader *stacks)
{
    const struct rec_header *header = stacks->recording->header;
    struct profile *profile = stacks->profile;
    profile->failed_allocations = figure((int64_t)header->counts[REC_FAILED_ALLOCATIONS]);
    for (int kind = 0; profile->failed_allocations > 0 && kind < FAILURE_KINDS; kind++) {
        struct rec_failure failed = header->failures[kind];
        uint32_t stack = add_stack(stacks, failed.node);
        bool is_limited = failed.limit_bytes != UINT64_MAX;
        profile->failures[kind] = (struct failure){
            .size_bytes = failed.size_bytes,
            .stack = stack == NO_ID ? 0 : stack,
            .thread = find_thread(stacks, failed.thread % 2 ? REC_THREAD_OTHERS : failed.thread),
            .time_ns = figure((int64_t)failed.time_ns),
            .live_bytes = figure(failed.live_bytes),
            .limit_bytes = is_limited ? figure((int64_t)failed.limit_bytes) : UNMEASURED,
            .own_bytes = figure((int64_t)failed.own_bytes),
            .tipped_by_massline = is_limited && failed.size_bytes <= failed.limit_bytes &&
                                  failed.address_space <= failed.limit_bytes - failed.size_bytes,
        };
    }
}

static void read_pool(struct stack_reader *stacks, const struct rec_pool *pool)
{
    uint32_t stack = add_stack(stacks, pool->node);
    array_push(&stacks->profile->pools,
               (struct pool){pool->address, stack == NO_ID ? 0 : stack, figure(pool->pieces),
                             figure(pool->used_bytes), figure(pool->unused_bytes),
                             figure(pool->most_used_bytes), figure(pool->unused_bytes_then)});
}

_Static_assert((int)CALL_KINDS == (int)REC_CALL_KINDS, "they are in the same order");

/* A running process may have added a record whose node has not been read. */
static void read_visits(struct stack_reader *stacks, const struct rec_visits *record)
{
    struct region_visits visits = {.stack = add_stack(stacks, record->node),
                                   .visits = figure((int64_t)record->visits),
                                   .peak_low_bytes = figure(record->peak_low),
                                   .peak_high_bytes = figure(record->peak_high)};
    for (int kind = 0; kind < CALL_KINDS; kind++)
        visits.calls[kind] = figure((int64_t)record->calls[kind]);
    if (visits.stack != NO_ID && visits.stack != 0)
        array_push(&stacks->profile->region_visits, visits);
}

static void read_calls(struct stack_reader *stacks, const struct rec_calls *record)
{
    struct region_calls calls = {add_stack(stacks, record->node),
                                 (enum region_call_kind)record->kind,
                                 figure((int64_t)record->count), record->has_aborted != 0};
    if (calls.stack != NO_ID && record->kind < CALL_KINDS)
        array_push(&stacks->profile->region_calls, calls);
}

static void read_pools_and_regions(struct stack_reader *stacks)
{
    for (struct chunk_view chunk = {0}; recording_next_chunk(stacks->recording, &chunk);) {
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS &&
             (record = chunk_take_record(stacks->recording, &chunk));) {
            if (record->kind == REC_POOL)
                read_pool(stacks, (const struct rec_pool *)record);
            else if (record->kind == REC_VISITS)
                read_visits(stacks, (const struct rec_visits *)record);
            else if (record->kind == REC_CALLS)
                read_calls(stacks, (const struct rec_calls *)record);
        }
    }
}

bool read_stacks(struct reader *reader)
{
    struct stack_reader stacks = {.recording = reader->recording, .profile = reader->profile};
    index_chunks(&stacks);
    bool is_whole = true;
    uint32_t number = NO_ID, thread = NO_ID;
    for (size_t i = 0; is_whole && i < reader->profile->sites.count; i++) {
        struct site *site = &reader->profile->sites.items[i];
        if (site->thread != number)
            thread = find_thread(&stacks, number = site->thread);
        site->thread = thread;
        site->stack = add_stack(&stacks, site->stack);
        is_whole = site->stack != NO_ID;
    }
    read_failures(&stacks);
    read_pools_and_regions(&stacks);
    free(stacks.groups);
    free(stacks.stack_of_node);
    id_map_free(&stacks.frames);
    id_map_free(&stacks.modules);
    id_map_free(&stacks.threads);
    return is_whole;
}
