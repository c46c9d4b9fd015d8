/* The sandboxes that test programs enter. */
#pragma once

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scenario.h"

#define ON(call, action)                                                                           \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
#define KILL_ON(call) ON(call, SECCOMP_RET_KILL_PROCESS)
#define FAIL_ON(call) ON(call, SECCOMP_RET_ERRNO | EPERM)

#define FILTER(name, ...)                                                                          \
    static struct sock_filter name##_rules[] = {                                                   \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), __VA_ARGS__,        \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};                                             \
    __attribute__((unused)) static const struct sock_fprog name = {                                \
        sizeof name##_rules / sizeof *name##_rules, name##_rules}

/* One leaves the recorder all that it needs, and the other kills it for much of that. */
FILTER(loose_filter, KILL_ON(ptrace), KILL_ON(socket), FAIL_ON(membarrier), FAIL_ON(mincore),
       FAIL_ON(sigaltstack));
FILTER(tight_filter, KILL_ON(membarrier), KILL_ON(ftruncate), KILL_ON(flock), KILL_ON(pwrite64),
       KILL_ON(getpid), KILL_ON(getppid), KILL_ON(prctl), KILL_ON(faccessat), KILL_ON(unlinkat),
       KILL_ON(kill), KILL_ON(writev), KILL_ON(nanosleep));

static inline void forgo_privileges(void)
{
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
}
