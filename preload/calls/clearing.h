/* Under --leak-check, blocks are cleared as they are handed out. Otherwise a pointer that an
 * earlier block left in the same memory would keep a lost block alive. It wraps the real allocator,
 * so other runs pay nothing for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* These serve the calls that pass the wrappers by, and do nothing in other runs. */

/* The usable size of a block of malloc's allocator, or 0 if it is not known. */
size_t clearing_granted_size(void *block);
void clearing_new_block(void *block, size_t size);

/* `before` is what the block was granted until now. The first `kept` bytes of that survive. */
void clearing_resized_block(void *block, size_t before, size_t size, size_t kept);
