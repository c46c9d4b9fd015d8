#include "preload/os/lock.h"

#include <linux/futex.h>
#include <signal.h>

#include "preload/os/kernel.h"
#include "preload/os/seccomp.h"
#include "preload/os/wipe_on_fork.h"

enum { UNLOCKED, LOCKED, CONTENDED };

static _Thread_local unsigned depth;
static uint64_t holders_signal_mask;

void lock_take(void)
{
    if (depth > 0) {
        depth++;
        return;
    }
    uint64_t all_signals = UINT64_MAX, mask = 0;
    if (!sandbox_allows_locking() ||
        system_call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &mask, sizeof mask) != 0)
        mask = UINT64_MAX;
    uint32_t expected = UNLOCKED;
    if (!atomic_compare_exchange_strong(&wipe_on_fork.lock, &expected, LOCKED))
        while (atomic_exchange(&wipe_on_fork.lock, CONTENDED) != UNLOCKED)
            system_call(SYS_futex, &wipe_on_fork.lock, FUTEX_WAIT_PRIVATE, CONTENDED);
    holders_signal_mask = mask;
    depth = 1;
}

void lock_release(void)
{
    if (--depth > 0)
        return;
    uint64_t mask = holders_signal_mask;
    /* A new seccomp filter is announced under the lock, before the kernel enforces it, so the
     * thread that announced it may still unblock its signals. */
    __typeof__(system_call6) *call = mask != UINT64_MAX ? system_call_unchecked : system_call6;
    if (atomic_exchange(&wipe_on_fork.lock, UNLOCKED) == CONTENDED)
        call(SYS_futex, (long)&wipe_on_fork.lock, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
    if (mask != UINT64_MAX)
        call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
}

bool lock_is_held(void)
{
    return depth > 0;
}
