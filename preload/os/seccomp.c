#include "preload/os/seccomp.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "common/own_calls.h"
#include "common/seccomp_filter.h"
#include "common/system_call.h"
#include "preload/os/vfork_child.h"

static _Atomic(struct sandbox_rule *) rules;
static _Atomic int strict_rules;
static _Atomic bool has_rule_in_force, expects_unseen, has_unseen, is_wary;

/* These are about the calls that malloc and threads need in any case. */
static bool only_manages_memory(long number)
{
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
           number == SYS_madvise || number == SYS_futex || number == SYS_rt_sigprocmask;
}

static long kernels_mode(void)
{
    return system_call_unchecked(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0, 0);
}

static bool may_have_unseen(void)
{
    if (!has_unseen && is_wary && kernels_mode() != SECCOMP_MODE_DISABLED)
        has_unseen = is_wary;
    return has_unseen || expects_unseen;
}

/* A call that a filter only fails is harmless, if of no use. */
static bool rules_allow(long number, const long arguments[6], bool may_fail)
{
    struct seccomp_data call = {.nr = (int)number,
                                .arch = SECCOMP_OWN_ARCHITECTURE,
                                .instruction_pointer = (uintptr_t)system_call6};
    for (int i = 0; i < 6; i++)
        call.args[i] = (uint64_t)arguments[i];
    for (const struct sandbox_rule *rule = rules; rule; rule = rule->next) {
        uint32_t action = seccomp_filter_run(rule->program, rule->length, &call);
        if (!rule->is_withdrawn && action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            !(may_fail && action == SECCOMP_RET_ERRNO))
            return false;
    }
    return true;
}

bool sandbox_allows(long number, const long arguments[6])
{
    if (rules && !rules_allow(number, arguments, false))
        return false;
    return only_manages_memory(number) || !(vfork_child_is_confined() || may_have_unseen());
}

bool sandbox_is_entered(void)
{
    return has_rule_in_force || vfork_child_is_confined() || may_have_unseen();
}

void sandbox_forget(void)
{
    rules = NULL;
    is_wary = false;
}

bool sandbox_is_strict(void)
{
    return strict_rules > 0;
}

bool sandbox_allows_locking(void)
{
    return !rules ||
           (rules_allow(SYS_rt_sigprocmask, (const long[6]){SIG_BLOCK, 1, 1, 8}, true) &&
            rules_allow(SYS_rt_sigprocmask, (const long[6]){SIG_SETMASK, 1, 0, 8}, true) &&
            rules_allow(SYS_futex, (const long[6]){1, FUTEX_WAKE_PRIVATE, 1}, true));
}

bool sandbox_allows_recording(void)
{
    const long private[6] = {0, 4096, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1};
    return sandbox_allows(SYS_mmap, private) &&
           sandbox_allows(SYS_madvise, (const long[6]){0, 1, MADV_POPULATE_READ}) &&
           sandbox_allows_locking();
}

bool sandbox_allows_file(void)
{
    static const short numbers[] = {SYS_ftruncate, SYS_pwrite64, SYS_fstat,
                                    SYS_flock,     SYS_unlinkat, SYS_close};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (!sandbox_allows(numbers[i], (const long[6]){3}))
            return false;
    return sandbox_allows(SYS_mmap, (const long[6]){0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, 3});
}

/* The new image cannot read the filters, so they must spare every call that it may ever make. */
bool sandbox_allows_starting(void)
{
    static const short own_calls[] = {OWN_CALLS_IN_ANY_PROCESS, OWN_CALLS_ONLY_WHEN_PRELOADED};
    for (size_t i = 0; i < sizeof own_calls / sizeof *own_calls; i++)
        if (!rules_allow(own_calls[i], (const long[6]){0}, true))
            return false;
    return !vfork_child_is_confined() && !may_have_unseen();
}

void sandbox_propose(struct sandbox_rule *rule)
{
    is_wary = false; /* The question itself might now be punished. */
    strict_rules += rule->length == 0;
    rule->next = rules;
    rules = rule;
}

void sandbox_settle(struct sandbox_rule *rule, bool is_in_force)
{
    if (is_in_force) {
        has_rule_in_force = true;
        expects_unseen = false;
    } else {
        rule->is_withdrawn = true;
        strict_rules -= rule->length == 0;
    }
}

void sandbox_expect_unseen(void)
{
    expects_unseen = true;
}

void sandbox_become_wary(void)
{
    /* Under an inherited filter, the answer could not tell of another. */
    if (!sandbox_is_entered() && kernels_mode() == SECCOMP_MODE_DISABLED)
        is_wary = true;
}
