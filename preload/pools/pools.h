/* What the massline_pool_* calls do. Pieces are followed only when every block is selected.
 */
#pragma once

#include "preload/os/basics.h"

void piece_allocated(const void *pool, const void *piece, uint64_t size, hook_frame frame);
void piece_freed(const void *pool, const void *piece, hook_frame frame);
void pieces_cleared(const void *pool, hook_frame frame);
