/* Reads the pages of an area that hold the program's data, and no others. Whatever holds data and
 * cannot be read is named in the graph's `gap`. It also notes which pages are resident. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

/* A batch fits in a processor's cache, and never crosses a multiple of this size. */
enum { BATCH_BYTES = 256 << 10 };

/* It gets batches in order of address, and may change the copy. */
typedef void batch_visitor(struct address_range range, uintptr_t *words, void *context);

struct page_reader *page_reader_new(struct capture *capture, batch_visitor *visit, void *context);
void page_reader_free(struct page_reader *reader);

/* Without `wants_data`, it only notes what is resident. */
void page_reader_visit(struct page_reader *reader, const struct area *area, bool wants_data);
