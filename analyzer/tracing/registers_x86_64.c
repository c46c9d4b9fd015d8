#include "analyzer/tracing/registers.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { ERESTARTNOHAND = 514, CALL_EPOLL_PWAIT2 = 441 };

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

/* signal(7) lists them. Those on sockets fail only if the socket has a time-out. */
static bool fails_at_a_stop(long call)
{
    static const short calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  CALL_EPOLL_PWAIT2,  SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
        SYS_connect,    SYS_recvfrom,     SYS_recvmsg,        SYS_recvmmsg,        SYS_sendto,
        SYS_sendmsg,    SYS_sendmmsg,     SYS_read,           SYS_readv,           SYS_write,
        SYS_writev,     SYS_sendfile,     SYS_splice};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (calls[i] == call)
            return true;
    return false;
}

void registers_undo_interruption(pid_t thread, struct registers *registers)
{
    if ((long)registers->general.rax != -EINTR || !fails_at_a_stop(registers->system_call))
        return;
    registers->general.rax = (unsigned long)-ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, thread, NULL, &registers->general);
}

void registers_shorten_wait(pid_t thread, struct registers *registers, uint64_t waited_ms)
{
    struct user_regs_struct *general = &registers->general;
    if ((registers->system_call != SYS_epoll_wait && registers->system_call != SYS_epoll_pwait) ||
        (long)general->rax != -ERESTARTNOHAND || (int)general->r10 <= 0)
        return;
    uint64_t timeout_ms = (uint32_t)general->r10;
    general->r10 = timeout_ms > waited_ms ? timeout_ms - waited_ms : 0;
    ptrace(PTRACE_SETREGS, thread, NULL, general);
}
