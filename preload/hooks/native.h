/* The allocators' own interfaces: mallocx, tc_malloc, mi_malloc and their kin. Programs probe for
 * these names to learn which allocator they have, so exporting them would change what a program
 * does. Instead, those that the allocator really defines are rebound. */
#pragma once

void native_calls_rebind(void);
