/* What the recording shows of mappings and large blocks, so that another process can read their
 * pages. See include/rec_mappings.h. */
#pragma once

#include "preload/count/blocks.h"
#include "recording.h"

/* These need the lock, and a recording. An id of 0 stands for a range that found no room. */
uint32_t ranges_add(struct address_range range, union rec_origin origin);
void ranges_remove(uint32_t id);
void ranges_log_change(union rec_origin origin, int64_t bytes, uint32_t epoch);

/* The caller holds the block, and needs no lock. */
void ranges_add_block(uintptr_t address, struct block block);
void ranges_remove_block(uintptr_t address);

/* The number under which the analyzer shows this thread's rows, which its ranges must share. */
uint32_t ranges_thread(uint32_t thread);

void ranges_after_fork(void);
