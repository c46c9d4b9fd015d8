/* The ways into an allocator that pass our exported hooks by.
 *
 * One is its own interface: mallocx, tc_malloc, mi_malloc and their kin. Programs probe for these
 * names to learn which allocator they have, so exporting them would change what a program does.
 * The other is a lookup that starts at the allocator or at libc: dlsym on their handles, as in
 * ctypes, or a library opened with RTLD_DEEPBIND. So the definitions themselves are rebound. */
#pragma once
#include "callees.h"
#include "preload/os/basics.h"

void native_calls_rebind(void);

/* The arguments that a function may have beyond those in registers. */
struct stack_arguments {
    uintptr_t words[32];
};

struct native_call {
    void *original;
    const char *shape;                  /* See native_calls.h. */
    const uintptr_t *arguments;         /* Six of them. */
    const struct stack_arguments *more; /* NULL for a function that is known to take no others. */
    bool is_of_library;                 /* It leads to a library's own allocator. */
    bool is_of_malloc; /* It leads to the allocator that has the program's malloc. */
    enum callee callee;
    bool is_of_libc; /* It leads to libc, whichever allocator has malloc. */
};

/* Makes the call, and records it. */
uintptr_t native_call_recorded(const struct native_call *call, hook_frame frame);

/* An exception is leaving a patched function. If that is a resize, its old block is put back. */
void native_call_unwound(void);
