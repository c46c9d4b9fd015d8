#include "analyzer/tracing/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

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

/* By the time of the stop, the kernel has forgotten the call and its first argument. So these two
 * can do nothing, and the program sees EINTR, as under a debugger. */
void registers_undo_interruption(pid_t thread, struct registers *registers)
{
    (void)thread, (void)registers;
}

void registers_shorten_wait(pid_t thread, struct registers *registers, uint64_t waited_ms)
{
    (void)thread, (void)registers, (void)waited_ms;
}
