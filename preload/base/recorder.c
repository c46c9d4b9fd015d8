#include "preload/base/recorder.h"

#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>

enum { UNLOCKED, LOCKED, CONTENDED };

struct recorder recorder;
struct wiped_on_fork wiped;
_Thread_local struct this_thread this_thread = {.generation = UINT64_MAX};

static uint64_t holders_signal_mask;

void recorder_new_generation(void)
{
    static _Atomic uint64_t last;
    wiped.generation = ++last;
}

void recorder_stop(enum rec_stop cause)
{
    enum recorder_status expected = RECORDING;
    if (!atomic_compare_exchange_strong(&recorder.status, &expected, STOPPED))
        return;
    recorder.header->stop = cause;
    recorder_new_generation();
}

void recorder_lock(void)
{
    if (this_thread.lock_depth > 0) {
        this_thread.lock_depth++;
        return;
    }
    uint64_t all_signals = UINT64_MAX, mask = 0;
    if (system_call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &mask, sizeof mask) != 0)
        mask = UINT64_MAX;
    uint32_t expected = UNLOCKED;
    if (!atomic_compare_exchange_strong(&wiped.lock, &expected, LOCKED))
        while (atomic_exchange(&wiped.lock, CONTENDED) != UNLOCKED)
            system_call(SYS_futex, &wiped.lock, FUTEX_WAIT_PRIVATE, CONTENDED);
    holders_signal_mask = mask;
    this_thread.lock_depth = 1;
}

void recorder_unlock(void)
{
    if (--this_thread.lock_depth > 0)
        return;
    uint64_t newly_blocked = ~holders_signal_mask;
    if (atomic_exchange(&wiped.lock, UNLOCKED) == CONTENDED)
        system_call(SYS_futex, &wiped.lock, FUTEX_WAKE_PRIVATE, 1);
    system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &newly_blocked, NULL, sizeof newly_blocked);
}

void recorder_say(const char *text, const char *more)
{
    const char *parts[] = {"massline: ", text, more, "\n"};
    struct iovec pieces[4];
    for (int i = 0; i < 4; i++)
        pieces[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    system_call(SYS_writev, 2, pieces, 4);
}
