/* inferior_open refuses this processor, so nothing comes here. */
#include "analyzer/attach/remote_call.h"

struct remote_caller *remote_caller_begin(const struct inferior *inferior, struct tracee *tracee)
{
    (void)inferior, (void)tracee;
    return NULL;
}

uintptr_t remote_caller_pass_text(struct remote_caller *caller, const char *text)
{
    (void)caller, (void)text;
    return 0;
}

bool remote_call(struct remote_caller *caller, uintptr_t function, uintptr_t first,
                 uintptr_t second)
{
    (void)caller, (void)function, (void)first, (void)second;
    return false;
}

void remote_caller_end(struct remote_caller *caller)
{
    (void)caller;
}

bool waits_for_lock(const struct tracee *tracee)
{
    (void)tracee;
    return false;
}

bool is_asleep(const struct tracee *tracee)
{
    (void)tracee;
    return false;
}
