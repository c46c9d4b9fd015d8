#include "analyzer/tracing/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { SVC_BYTES = 4, NUMBER_REGISTER = 8 };

const unsigned red_zone_bytes = 0;

static size_t read_set(pid_t thread, long set, void *into, size_t size)
{
    struct iovec room = {into, size};
    return ptrace(PTRACE_GETREGSET, thread, set, &room) == 0 ? room.iov_len : 0;
}

bool registers_read(pid_t thread, struct registers *registers)
{
    if (!read_set(thread, NT_PRSTATUS, &registers->general, sizeof registers->general) ||
        !read_set(thread, NT_ARM_TLS, &registers->thread_pointer, sizeof(uintptr_t)))
        return false;
    registers->program_counter = registers->general.pc;
    registers->stack_pointer = registers->general.sp;
    registers->system_call = -1;
    return true;
}

unsigned registers_by_dwarf_number(const struct registers *registers,
                                   uint64_t words[MAX_DWARF_REGISTERS])
{
    memcpy(words, registers->general.regs, sizeof registers->general.regs);
    words[MAX_DWARF_REGISTERS - 1] = registers->stack_pointer;
    return MAX_DWARF_REGISTERS;
}

size_t registers_read_vectors(pid_t thread, void *into, size_t size)
{
    return read_set(thread, NT_PRFPREG, into, size);
}

/* By the time of the stop, the result has replaced the first argument, and the kernel has forgotten
 * that there was a call. One that it will repeat by itself has had its program counter set back. */
bool registers_find_call(struct registers *registers, const struct sleeping_call *seen,
                         struct call *call)
{
    const struct user_regs_struct *all = &registers->general;
    if (!seen || seen->program_counter != all->pc || seen->stack_pointer != all->sp ||
        seen->call.number != (long)all->regs[NUMBER_REGISTER] ||
        memcmp(&seen->call.arguments[1], &all->regs[1], (CALL_ARGUMENTS - 1) * sizeof *all->regs) !=
            0)
        return false;
    *call = seen->call;
    registers->after_call = all->pc;
    return true;
}

long registers_result(const struct registers *registers)
{
    return (long)registers->general.regs[0];
}

static bool write_general(pid_t thread, struct user_regs_struct *all)
{
    return ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &(struct iovec){all, sizeof *all}) == 0;
}

/* A handler that runs first then seems to have run just before the call. */
void registers_repeat_call(pid_t thread, struct registers *registers, const struct call *call)
{
    memcpy(registers->general.regs, call->arguments, sizeof call->arguments);
    registers->general.pc = registers->after_call - SVC_BYTES;
    write_general(thread, &registers->general);
}

void registers_end_call(pid_t thread, struct registers *registers, const struct call *call,
                        long result)
{
    memcpy(registers->general.regs, call->arguments, sizeof call->arguments);
    registers->general.regs[0] = (unsigned long)result;
    registers->general.pc = registers->after_call;
    write_general(thread, &registers->general);
}

bool registers_enter_call(pid_t thread, const struct registers *registers, const struct call *call)
{
    struct user_regs_struct all = registers->general;
    memcpy(all.regs, call->arguments, sizeof call->arguments);
    all.pc = registers->after_call - SVC_BYTES;
    return write_general(thread, &all);
}
