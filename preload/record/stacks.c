#include "preload/record/stacks.h"

#include "preload/base/memory.h"

static struct links root_links[1];
struct links *stack_links[MAX_NODE_CHUNKS] = {root_links};

COLD static bool next_node_chunk(struct stream *nodes)
{
    static uint32_t last_chunk; /* Under the lock. */
    recorder_lock();
    if (last_chunk + 1 == MAX_NODE_CHUNKS)
        recorder_stop(REC_FILE_LIMIT);
    struct links *links =
        last_chunk + 1 < MAX_NODE_CHUNKS ? memory_take(REC_NODES_PER_CHUNK * sizeof *links) : NULL;
    bool extended = links && stream_extend(nodes, REC_CHUNK_NODES, sizeof(struct rec_node));
    if (extended) {
        stack_links[++last_chunk] = links;
        nodes->chunk->first_node = last_chunk * REC_NODES_PER_CHUNK;
    }
    recorder_unlock();
    return extended;
}

uint32_t stacks_add(struct writer *self, uint32_t parent, uint32_t frame, _Atomic uint32_t *place,
                    uint32_t seen)
{
    struct stream *nodes = &self->nodes;
    if (unlikely(nodes->used == nodes->size) && !next_node_chunk(nodes))
        return 0;
    struct rec_node *first = (struct rec_node *)(nodes->chunk + 1);
    uint32_t index = (uint32_t)((nodes->used - sizeof *nodes->chunk) / sizeof *first);
    uint32_t node = nodes->chunk->first_node + index;
    first[index] = (struct rec_node){parent, frame};
    stream_commit(nodes, sizeof *first);
    links_of(node)->frame = frame;
    if (__libc_single_threaded) {
        atomic_store_explicit(place, node, memory_order_release);
        return node;
    }
    return atomic_compare_exchange_strong(place, &seen, node) ? node : 0;
}

uint32_t stacks_find_row(struct writer *self, uint32_t node)
{
    _Atomic uint32_t *place = &links_of(node)->child;
    uint32_t child = atomic_load_explicit(place, memory_order_relaxed);
    if (self->thread != REC_THREAD_FIRST || (int32_t)child > 0)
        return ledger_row(self, node, self->thread);
    /* Should a child take this place later, the node gets a second row, and readers add the two. */
    uint32_t row = ledger_new_row(self, node, self->thread);
    if (row && __libc_single_threaded)
        atomic_store_explicit(place, LINK_IS_ROW + row, memory_order_relaxed);
    else if (row)
        atomic_compare_exchange_strong(place, &child, LINK_IS_ROW + row);
    return row;
}
