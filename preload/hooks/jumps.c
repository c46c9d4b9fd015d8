/* longjmp and its kin. A signal handler may leave a hook this way, which then never ends. */
#include <setjmp.h>

#include "preload/hooks/guard.h"
#include "preload/unwind/unwind.h"

void __longjmp_chk(jmp_buf landing, int value) __attribute__((noreturn));

/* What the hook left half done is not to be built on. */
COLD static void abandon_hook(void)
{
    if (this_thread.lock_depth > 0 || !wiped.generation)
        return;
    if (recorder.status == RECORDING)
        recorder_count(REC_SKIPPED_CALLS);
    if (this_thread.writer)
        unwind_forget(this_thread.writer->trail);
    hook_leave();
}

#define JUMP(name)                                                                                 \
    NEXT_FUNCTION(name);                                                                           \
    EXPORT void name(jmp_buf landing, int value)                                                   \
    {                                                                                              \
        if (unlikely(this_thread.busy))                                                            \
            abandon_hook();                                                                        \
        NEXT(name)(landing, value);                                                                \
        __builtin_unreachable();                                                                   \
    }

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
