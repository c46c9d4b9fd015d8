/* What blocks' contents tell beside their pointers: their vtable or Python type, how full vectors
 * and strings are, and which blocks are equal. Only those conclusions go into the graph. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

/* Once the blocks have been listed. */
struct contents *contents_new(struct capture *capture);
void contents_free(struct contents *contents);

/* Batches come in order. The first `placed` blocks have their true addresses. */
void contents_read(struct contents *contents, struct address_range range, const uintptr_t *words,
                   uint32_t placed);

void contents_note_vtable(struct contents *contents, uint32_t block, uintptr_t vtable);

/* After the pause, and after edges_finish. */
void contents_finish(struct contents *contents);
