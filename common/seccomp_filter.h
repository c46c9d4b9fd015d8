/* Runs seccomp filters as the kernel would, to learn what they would do to a system call. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#define SECCOMP_OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define SECCOMP_OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* Returns the action, without its data. A program that the kernel would refuse kills. */
uint32_t seccomp_filter_run(const struct sock_filter *program, unsigned length,
                            const struct seccomp_data *call);

/* The filter's two registers and its scratch memory. */
struct seccomp_machine {
    uint32_t words[2 + BPF_MEMWORDS];
    uint32_t unknown; /* A bit for each word whose value may depend on the call's arguments. */
    bool is_reached;
};

/* True unless the call, whatever its arguments, is surely let through or merely failed. `scratch`
 * has room for `length` machines. */
bool seccomp_filter_may_kill(const struct sock_filter *program, unsigned length, int number,
                             struct seccomp_machine *scratch);
