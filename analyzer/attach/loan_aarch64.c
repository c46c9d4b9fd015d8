/* host_open refuses this processor, so nothing comes here. */
#include "analyzer/attach/loan.h"

struct loan *loan_begin(const struct host *host, struct tracee *tracee)
{
    (void)host, (void)tracee;
    return NULL;
}

uintptr_t loan_pass_text(struct loan *loan, const char *text)
{
    (void)loan, (void)text;
    return 0;
}

bool loan_call(struct loan *loan, uintptr_t function, uintptr_t first, uintptr_t second)
{
    (void)loan, (void)function, (void)first, (void)second;
    return false;
}

void loan_end(struct loan *loan)
{
    (void)loan;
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
