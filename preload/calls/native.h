/* The ways into an allocator that pass our exported hooks by.
 *
 * One is its own interface: mallocx, tc_malloc, mi_malloc and their kin. Programs probe for these
 * names to learn which allocator they have, so exporting them would change what a program does.
 * The other is a lookup that starts at the allocator or at libc: dlsym on their handles, as in
 * ctypes, or a library opened with RTLD_DEEPBIND. So the definitions themselves are rebound. */
#pragma once
#include "preload/os/basics.h"

void native_calls_rebind(void);

/* Makes a call of this shape (see native_calls.h) with six arguments, and records it. */
uintptr_t native_call_recorded(void *original, const char *shape, const uintptr_t *arguments,
                               hook_frame frame);
