/* When the target looks at its own RSS, and reads its pages if that calls for it. See
 * common/residency.h. None of these needs a thread state, or calls the allocator. */
#pragma once

#include <stdint.h>

/* So many bytes may be about to leave memory. */
void readings_before_release(uint64_t size);

/* The heap has begun to fall from a new height, or the process is ending. */
void readings_last_chance(void);

/* These two look only while no launcher does. The second also closes an epoch that is due. */
void readings_at_epoch(void);
void readings_before_mapping(void);

void readings_after_fork(void);
