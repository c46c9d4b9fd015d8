/* Nodes become stacks, with their frames and modules; only those that a site or a failure needs.
 * massline's own frames are left out. */
#include <stdio.h>
#include <string.h>

#include "analyzer/recording/reader.h"

enum { LONGEST_CHAIN = 2 * REC_MAX_DEPTH, OWN_FRAME = NO_ID - 1 };

struct node_chunk {
    const struct rec_node *nodes;
    uint32_t count;
};

struct places {
    const struct recording *recording;
    struct profile *profile;
    struct node_chunk *chunks;
    size_t chunk_count;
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
    } else {
        return NO_ID;
    }
    array_push(&profile->frames, frame);
    return id_map_intern(&places->frames, id, (uint32_t)profile->frames.count - 1);
}

static const struct rec_node *node_at(const struct places *places, uint32_t node)
{
    size_t chunk = node / REC_NODES_PER_CHUNK, index = node % REC_NODES_PER_CHUNK;
    return chunk < places->chunk_count && index < places->chunks[chunk].count
               ? &places->chunks[chunk].nodes[index]
               : NULL;
}

/* NO_ID if the chain of parents is broken, or has no end. */
static uint32_t add_stack(struct places *places, uint32_t node)
{
    uint32_t chain[LONGEST_CHAIN];
    size_t length = 0;
    for (; node != 0; node = node_at(places, node)->parent) {
        if (!node_at(places, node) || length == LONGEST_CHAIN)
            return NO_ID;
        if (places->stack_of_node[node])
            break;
        chain[length++] = node;
    }
    uint32_t stack = node ? places->stack_of_node[node] - 1 : 0;
    while (length > 0) {
        node = chain[--length];
        uint32_t id = node_at(places, node)->frame, frame = id_map_get(&places->frames, id);
        if (frame == NO_ID && (frame = add_frame(places, id)) == NO_ID)
            return NO_ID;
        if (frame != OWN_FRAME) {
            array_push(&places->profile->stacks, (struct stack){stack, frame});
            stack = (uint32_t)places->profile->stacks.count - 1;
        }
        places->stack_of_node[node] = stack + 1;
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
                      number == REC_THREAD_INHERITED ? "(inherited)" : "(other threads)",
                      UNMEASURED);
}

static void read_thread_record(struct places *places, const struct rec_record *record)
{
    if (record->kind == REC_THREAD) {
        const struct rec_thread *thread = (const struct rec_thread *)record;
        char name[sizeof thread->name];
        snprintf(name, sizeof name, "%.*s", (int)sizeof name - 1, thread->name);
        add_thread(places, thread->number, name, thread->tid > 0 ? thread->tid : UNMEASURED);
    }
    for (int i = 0; record->kind == REC_SIZES && i < SIZE_BUCKETS; i++) {
        const struct rec_sizes *sizes = (const struct rec_sizes *)record;
        struct size_bucket *sum = &places->profile->sizes[i];
        sum->allocations =
            figure(sum->allocations + figure((int64_t)sizes->buckets[i].allocations));
        sum->bytes = figure(sum->bytes + figure((int64_t)sizes->buckets[i].bytes));
    }
}

static void index_chunks(struct places *places)
{
    const struct recording *recording = places->recording;
    places->chunk_count = recording->chunks_size / REC_CHUNK_ALIGNMENT + 1;
    places->chunks = xcalloc(places->chunk_count, sizeof *places->chunks);
    size_t node_count = 1, last_chunk = 0;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        size_t index = chunk.first_node / REC_NODES_PER_CHUNK;
        if (chunk.kind == REC_CHUNK_NODES && index < places->chunk_count) {
            places->chunks[index] = (struct node_chunk){(const struct rec_node *)chunk.bytes,
                                                        chunk.size / sizeof(struct rec_node)};
            node_count += places->chunks[index].count;
            last_chunk = index > last_chunk ? index : last_chunk;
        }
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            read_thread_record(places, record);
    }
    places->stack_of_node = xcalloc(last_chunk + 1, REC_NODES_PER_CHUNK * sizeof(uint32_t));
    array_reserve(&places->profile->stacks, node_count);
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
            .thread = find_thread(places, failed.thread),
            .time_ns = figure((int64_t)failed.time_ns),
            .live_bytes = figure(failed.live_bytes),
            .limit_bytes = is_limited ? figure((int64_t)failed.limit_bytes) : UNMEASURED,
            .own_bytes = figure((int64_t)failed.own_bytes),
            .tipped_by_massline = is_limited && failed.size_bytes <= failed.limit_bytes &&
                                  failed.address_space <= failed.limit_bytes - failed.size_bytes,
        };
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
    free(places.chunks);
    free(places.stack_of_node);
    id_map_free(&places.frames);
    id_map_free(&places.modules);
    id_map_free(&places.threads);
    return is_whole;
}
