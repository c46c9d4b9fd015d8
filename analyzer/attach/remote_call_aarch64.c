/* host_open refuses this processor, so nothing comes here. */
#include "analyzer/attach/remote_call.h"

struct loan *borrow_begin(const struct host *host, struct tracee *tracee)
{
    (void)host, (void)tracee;
    return NULL;
}

uintptr_t borrow_pass_text(struct loan *loan, const char *text)
{
    (void)loan, (void)text;
    return 0;
}

bool remote_call(struct loan *loan, uintptr_t function, uintptr_t first, uintptr_t second)
{
    (void)loan, (void)function, (void)first, (void)second;
    return false;
}

void borrow_end(struct loan *loan)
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
