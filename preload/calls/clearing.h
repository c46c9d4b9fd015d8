/* Under --leak-check, blocks are cleared as they are handed out. Otherwise a pointer that an
 * earlier block left in the same memory would keep a lost block alive. It wraps the real allocator,
 * so other runs pay nothing for it. */
#pragma once

void clearing_start(void);
