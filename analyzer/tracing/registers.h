/* A stopped thread's registers. Each processor has a file for these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

struct registers {
    struct user_regs_struct general;
    uintptr_t program_counter, stack_pointer, thread_pointer; /* Copies; they are not written. */
    long system_call; /* The one that it was in or has just left; or -1. */
};

/* What a function may use below the stack pointer. */
extern const unsigned red_zone_bytes;

bool registers_read(pid_t thread, struct registers *registers);

enum { MAX_DWARF_REGISTERS = 32 };

/* Returns how many there are. */
unsigned registers_by_dwarf_number(const struct registers *registers,
                                   uint64_t words[MAX_DWARF_REGISTERS]);

/* Returns how many bytes it has filled in. */
size_t registers_read_vectors(pid_t thread, void *into, size_t size);

/* A stop makes a few system calls fail with EINTR. This has the kernel repeat such a call, unless a
 * signal's handler runs first. */
void registers_undo_interruption(pid_t thread, struct registers *registers);

/* Takes this much off the time-out of a wait for epoll that is to be repeated. */
void registers_shorten_wait(pid_t thread, struct registers *registers, uint64_t waited_ms);
