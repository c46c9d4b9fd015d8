/* massline's private memory, apart from the program's heap. It is zeroed, and never given back,
 * since another thread may still be reading it. When the kernel refuses, recording stops. */
#pragma once

#include "preload/base/recorder.h"

/* For what will be filled: packed, and aligned to a cache line. */
void *memory_take(size_t size);

/* For what stays mostly untouched. About `touched` bytes of it will become resident. */
void *memory_map_sparse(size_t size, size_t touched);

/* Between these, memory comes from a reserve if need be, so that a failed request can be recorded
 * when there is nothing left. The caller holds the lock throughout. */
void memory_open_reserve(bool open);
bool memory_reserve_is_open(void);

/* Keeps the header's figures of massline's own share. */
void memory_account(int64_t address_space, int64_t anonymous, int64_t file_backed);

/* A child maps its parent's recording, but none of it is resident. */
void memory_after_fork(void);
