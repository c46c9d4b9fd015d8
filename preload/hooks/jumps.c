/* longjmp and its kin. A signal handler may leave a hook this way, which then never ends. */
#include <setjmp.h>

#include "preload/lifecycle/guard.h"
#include "preload/system/lock.h"
#include "preload/system/next.h"

void __longjmp_chk(jmp_buf landing, int value) __attribute__((noreturn));

static void leave_any_hook(void)
{
    if (likely(!writer_hook_under_way()) || lock_is_held())
        return;
    owner_count(REC_SKIPPED_CALLS);
    hook_abandon();
}

#define JUMP(name)                                                                                 \
    NEXT_FUNCTION(name);                                                                           \
    EXPORT void name(jmp_buf landing, int value)                                                   \
    {                                                                                              \
        leave_any_hook();                                                                          \
        NEXT(name)(landing, value);                                                                \
        __builtin_unreachable();                                                                   \
    }

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
