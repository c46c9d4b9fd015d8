/* The ways into an allocator that pass our exported hooks by.
 *
 * One is its own interface: mallocx, tc_malloc, mi_malloc and their kin. Programs probe for these
 * names to learn which allocator they have, so exporting them would change what a program does.
 * The other is a lookup that starts at the allocator or at libc: dlsym on their handles, as in
 * ctypes, or a library opened with RTLD_DEEPBIND. So the definitions themselves are rebound. */
#pragma once

void native_calls_rebind(void);
