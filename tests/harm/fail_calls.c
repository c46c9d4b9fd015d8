/* fail_calls LIBRARY SITE FIRST LAST PROGRAM...
 *
 * Runs the program with the library preloaded, and lists in ./sites each system call that the
 * library's own code makes, by number and caller. Those from SITE fail with ENOMEM, from the FIRST
 * to the LAST. */
#include <errno.h>
#include <inttypes.h>
#include <libunwind-ptrace.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "scenario.h"

#if defined(__x86_64__)
static const char *library, *failing_site;
static long first, last, seen;
static uintptr_t code_start, code_end;
static FILE *sites;

static void find_code(pid_t pid)
{
    char line[4200];
    snprintf(line, sizeof line, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(line, "re");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, library) && strstr(line, " r-xp "))
            sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &code_start, &code_end);
    if (maps)
        fclose(maps);
}

/* Nearly all calls go through one function, so only its caller tells them apart. */
static uintptr_t find_caller(pid_t pid, uintptr_t instruction)
{
    unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
    void *thread = _UPT_create(pid);
    unw_cursor_t cursor;
    unw_word_t caller = 0;
    if (unw_init_remote(&cursor, space, thread) == 0 && unw_step(&cursor) > 0)
        unw_get_reg(&cursor, UNW_REG_IP, &caller);
    _UPT_destroy(thread);
    unw_destroy_addr_space(space);
    return caller - code_start < code_end - code_start ? caller : instruction;
}

static void at_system_call(pid_t pid)
{
    struct __ptrace_syscall_info call;
    struct user_regs_struct registers;
    if (!code_start)
        find_code(pid);
    if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) < 0 ||
        call.instruction_pointer - code_start >= code_end - code_start ||
        ptrace(PTRACE_GETREGS, pid, NULL, &registers) != 0)
        return;
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
        if (first > 0 && call.entry.nr != strtoull(failing_site, NULL, 10))
            return;
        char site[40];
        snprintf(site, sizeof site, "%d@%" PRIx64, (int)call.entry.nr,
                 find_caller(pid, call.instruction_pointer) - code_start);
        fprintf(sites, "%s\n", site);
        if (strcmp(site, failing_site) == 0 && ++seen >= first && seen <= last)
            registers.orig_rax = ~0ULL;
    } else if (registers.orig_rax == ~0ULL) {
        registers.rax = (unsigned long long)-ENOMEM;
    }
    ptrace(PTRACE_SETREGS, pid, NULL, &registers);
}

/* Follows threads and forks, until they exec. */
static int trace(pid_t program)
{
    int status, outcome = 0;
    waitpid(program, &status, 0);
    ptrace(PTRACE_SETOPTIONS, program, NULL,
           PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
               PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL);
    ptrace(PTRACE_SYSCALL, program, NULL, 0);
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            outcome = pid == program ? status : outcome;
            continue;
        }
        long number = WSTOPSIG(status);
        if (number == (SIGTRAP | 0x80))
            at_system_call(pid);
        bool is_tracing = (number & ~0x80) == SIGTRAP || number == SIGSTOP;
        ptrace(status >> 16 == PTRACE_EVENT_EXEC ? PTRACE_DETACH : PTRACE_SYSCALL, pid, NULL,
               is_tracing ? 0 : number);
    }
    return WIFSIGNALED(outcome) ? 128 + WTERMSIG(outcome) : WEXITSTATUS(outcome);
}

int main(int count, char **words)
{
    CHECK(count > 5);
    library = words[1];
    failing_site = words[2];
    first = atol(words[3]);
    last = atol(words[4]);
    pid_t program = fork();
    if (program == 0) {
        setenv("LD_PRELOAD", library, 1);
        CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        CHECK(execv(words[5], words + 5) == 0);
    }
    sites = fopen("sites", "we");
    return trace(program);
}
#endif
