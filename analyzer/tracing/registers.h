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
    long system_call;     /* The one that it was in or has just left; or -1. */
    uintptr_t after_call; /* Where the call returns to, once one has been found. */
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

enum { CALL_ARGUMENTS = 6 };

struct call {
    long number;
    uint64_t arguments[CALL_ARGUMENTS];
};

/* As /proc/PID/syscall shows it. */
struct sleeping_call {
    struct call call;
    uintptr_t stack_pointer, program_counter;
};

/* True for the results by which the kernel asks itself to repeat a call. */
static inline bool is_restart_code(long result)
{
    return result >= -516 && result <= -512;
}

/* False unless the thread was stopped on its way out of a system call. `seen` is the one in which
 * it slept until the stop, or NULL. */
bool registers_find_call(struct registers *registers, const struct sleeping_call *seen,
                         struct call *call);
long registers_result(const struct registers *registers);

/* The rest are for registers in which a call has been found, and write them to the thread. */

/* The call is made again, unless a signal's handler runs first and it fails with EINTR. */
void registers_repeat_call(pid_t thread, struct registers *registers, const struct call *call);

/* The call returns this. */
void registers_end_call(pid_t thread, struct registers *registers, const struct call *call,
                        long result);

/* The thread's next instruction makes this call, from the same place. */
bool registers_enter_call(pid_t thread, const struct registers *registers, const struct call *call);
