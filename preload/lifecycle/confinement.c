#include "preload/lifecycle/confinement.h"

#include <string.h>

#include "preload/lifecycle/ending.h"
#include "preload/lifecycle/filing.h"
#include "preload/system/guest.h"
#include "preload/system/kernel.h"
#include "preload/system/loader.h"
#include "preload/system/lock.h"
#include "preload/system/memory.h"
#include "preload/system/readable.h"
#include "preload/system/symbols.h"

enum { NEARBY_CODE_BYTES = 8192 };

/* False for a guest, whose sandbox is not the process's. */
static bool prepare(hook_frame frame)
{
    if (guest_is_running()) {
        guest_confine();
        return false;
    }
    filing_while_possible(frame);
    ending_before_sandbox();
    return true;
}

static struct sandbox_rule *propose(const struct sock_filter *program, unsigned length)
{
    lock_take();
    struct sandbox_rule *rule = memory_take(sizeof *rule + length * sizeof *program);
    if (rule) {
        rule->length = length;
        for (unsigned i = 0; i < length; i++)
            rule->program[i] = program[i];
        sandbox_propose(rule);
    } else {
        sandbox_expect_unseen();
    }
    lock_release();
    kernel_await_calls();
    return rule;
}

struct sandbox_rule *confinement_before_filter(const struct sock_fprog *filter, hook_frame frame)
{
    /* Libraries pass bad filters to learn what the kernel supports. */
    if (!filter || !prepare(frame))
        return NULL;
    if (range_is_readable(filter, sizeof *filter) && filter->len > 0 &&
        filter->len <= BPF_MAXINSNS &&
        range_is_readable(filter->filter, filter->len * sizeof *filter->filter))
        return propose(filter->filter, filter->len);
    sandbox_expect_unseen();
    return NULL;
}

struct sandbox_rule *confinement_before_strict_mode(hook_frame frame)
{
    return prepare(frame) ? propose(NULL, 0) : NULL;
}

void confinement_after(struct sandbox_rule *rule, bool is_in_force)
{
    if (rule)
        sandbox_settle(rule, is_in_force);
    if (rule && !sandbox_allows_recording())
        owner_stop(REC_SANDBOXED);
}

/* Code that installs its filter by an instruction of its own has the call's number near by. */
static bool names_seccomp(uintptr_t caller)
{
#if defined(__x86_64__)
    static const unsigned char loads[][5] = {
        {0xB8, SYS_seccomp & 0xFF, SYS_seccomp >> 8},  /* eax */
        {0xBF, SYS_seccomp & 0xFF, SYS_seccomp >> 8}}; /* edi */
#else
    static const uint32_t loads[] = {0xD2800008 | SYS_seccomp << 5, 0xD2800000 | SYS_seccomp << 5};
#endif
    uintptr_t first = (caller - NEARBY_CODE_BYTES) & -page_size;
    struct address_range module = module_range((const void *)caller);
    for (uintptr_t page = first; page < caller + NEARBY_CODE_BYTES; page += page_size) {
        if (!range_holds(module, page) || !is_readable(page))
            continue;
        size_t size = page_size + (is_readable(page + page_size) ? sizeof *loads : 0);
        if (memmem((const void *)page, size, &loads[0], sizeof *loads) ||
            memmem((const void *)page, size, &loads[1], sizeof *loads))
            return true;
    }
    return false;
}

void confinement_is_possible(hook_frame frame)
{
    if (guest_is_running() || owner_state() == OWNER_UNSTARTED || sandbox_is_entered())
        return;
    /* Code that calls libc's syscall will show its filter, if it has one. */
    const struct link_map *caller = module_at((const void *)frame[1]);
    if (caller && !symbols_version_imported(caller, "syscall") && names_seccomp(frame[1]) &&
        prepare(frame))
        sandbox_expect_unseen();
    else
        sandbox_become_wary();
}
