#include "analyzer/tracing/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { ERESTARTNOHAND = 514, SYSCALL_BYTES = 2 };

const unsigned red_zone_bytes = 128;

bool registers_read(pid_t thread, struct registers *registers)
{
    const struct user_regs_struct *general = &registers->general;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &registers->general) != 0)
        return false;
    registers->program_counter = general->rip;
    registers->stack_pointer = general->rsp;
    registers->thread_pointer = general->fs_base;
    registers->system_call = (long)general->orig_rax;
    return true;
}

unsigned registers_by_dwarf_number(const struct registers *registers,
                                   uint64_t words[MAX_DWARF_REGISTERS])
{
    const struct user_regs_struct *all = &registers->general;
    const uint64_t ordered[] = {all->rax, all->rdx, all->rcx, all->rbx, all->rsi, all->rdi,
                                all->rbp, all->rsp, all->r8,  all->r9,  all->r10, all->r11,
                                all->r12, all->r13, all->r14, all->r15, all->rip};
    memcpy(words, ordered, sizeof ordered);
    return sizeof ordered / sizeof *ordered;
}

size_t registers_read_vectors(pid_t thread, void *into, size_t size)
{
    struct iovec room = {into, size};
    return ptrace(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &room) == 0 ? room.iov_len : 0;
}

bool registers_find_call(struct registers *registers, const struct sleeping_call *seen,
                         struct call *call)
{
    (void)seen;
    const struct user_regs_struct *all = &registers->general;
    *call = (struct call){registers->system_call,
                          {all->rdi, all->rsi, all->rdx, all->r10, all->r8, all->r9}};
    registers->after_call = all->rip;
    return call->number >= 0;
}

long registers_result(const struct registers *registers)
{
    return (long)registers->general.rax;
}

static bool write_call(pid_t thread, struct user_regs_struct *all, const struct call *call)
{
    all->rdi = call->arguments[0];
    all->rsi = call->arguments[1];
    all->rdx = call->arguments[2];
    all->r10 = call->arguments[3];
    all->r8 = call->arguments[4];
    all->r9 = call->arguments[5];
    return ptrace(PTRACE_SETREGS, thread, NULL, all) == 0;
}

void registers_repeat_call(pid_t thread, struct registers *registers, const struct call *call)
{
    registers->general.rax = (unsigned long)-ERESTARTNOHAND;
    registers->general.orig_rax = (unsigned long)call->number;
    write_call(thread, &registers->general, call);
}

void registers_end_call(pid_t thread, struct registers *registers, const struct call *call,
                        long result)
{
    registers->general.rax = (unsigned long)result;
    registers->general.orig_rax = -1ULL; /* So that no later stop takes it for cut short. */
    write_call(thread, &registers->general, call);
}

bool registers_enter_call(pid_t thread, const struct registers *registers, const struct call *call)
{
    struct user_regs_struct all = registers->general;
    all.rip = registers->after_call - SYSCALL_BYTES;
    all.rax = (unsigned long)call->number;
    all.orig_rax = -1ULL;
    return write_call(thread, &all, call);
}
