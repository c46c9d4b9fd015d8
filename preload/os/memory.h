/* massline's private memory, apart from the program's heap. It is zeroed, and its addresses are
 * never given back, since another thread may still be reading there. NULL means none is left. */
#pragma once

#include "preload/os/basics.h"
#include "process_layout.h"

/* For what will be filled: packed, and aligned to a cache line. */
void *memory_take(size_t size);

/* For what stays mostly untouched. About `touched` bytes of it will become resident. */
void *memory_map_sparse(size_t size, size_t touched);

/* Returns the whole pages within a block to the kernel. They then read as zeros. */
void memory_discard(void *block, size_t size);

/* Between these, memory comes from a reserve if need be, so that a failed request can be recorded
 * when there is nothing left. The caller holds the lock throughout. */
void memory_open_reserve(bool open);
bool memory_reserve_is_open(void);

/* massline's share of the process. */
struct own_memory {
    int64_t address_space, anonymous, file_backed;
};

/* Both are called under the lock. */
struct memory_listener {
    void (*changed)(struct own_memory own);
    void (*refused)(void);
};

void memory_listen(struct memory_listener listener);
struct own_memory memory_own(void);
void memory_account(int64_t anonymous, int64_t file_backed);

/* Notes that a mapping made elsewhere is massline's. */
void memory_adopt(struct address_range range);

/* The lowest of massline's ranges that ends after the address; empty if there is none. */
struct address_range memory_next_own_range(uintptr_t address);

/* For a detach, when no thread is inside the library, and its variables are about to be reset. */
void memory_unmap_all(void);

void memory_describe(struct process_layout *layout);

/* Keeps later mappings out of the program's mlockall(MCL_FUTURE). */
void memory_stay_unlocked(void);

/* A child maps its parent's recording, but none of it is resident. */
void memory_after_fork(void);
