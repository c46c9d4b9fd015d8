/* Calls that free many blocks at once: mimalloc's mi_heap_destroy, and jemalloc's controls that
 * reset or destroy an arena. The allocator is asked which blocks will go, and each is released. */
#pragma once

#include "patches.h"
#include "preload/os/basics.h"

struct heap_call {
    enum heap_call_kind kind;
    void *original;
    void *helper;  /* mi_heap_visit_blocks, or mallctlnametomib. */
    void *control; /* mallctl. */
};

/* For an allocator in a shared library that serves malloc. Others are patched. */
void heaps_rebind(void);

/* Tells of memory that the allocator of malloc has mapped or handed out. */
void heaps_note_memory(struct address_range range);

/* Makes the call with these six arguments, and records it. */
uintptr_t heaps_call(const struct heap_call *call, const uintptr_t *words, hook_frame frame);
