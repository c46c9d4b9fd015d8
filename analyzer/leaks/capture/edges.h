/* Turns words of the target's memory into the graph's pointers. Looking a word up misses the
 * caches, so it is put off until the process runs again. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

/* The blocks must have been listed. */
struct edge_builder *edges_new(struct capture *capture);
void edges_free(struct edge_builder *builder);

/* Keeps those of a batch's words that lie in the heap's span. Batches come in order of address. */
void edges_set_aside(struct edge_builder *builder, const struct area *area,
                     struct address_range range, const uintptr_t *words);

bool edges_take_much_memory(const struct edge_builder *builder);

/* Looks up all that has been set aside. Every block must have been placed. */
void edges_resolve(struct edge_builder *builder);

/* Does that, and adds the registers and the pools' pieces. It reads nothing of the process. */
void edges_finish(struct edge_builder *builder);

/* After that: false unless the address lies in a block. */
bool edges_find_block(struct edge_builder *builder, uintptr_t address, struct pointer *pointer);
