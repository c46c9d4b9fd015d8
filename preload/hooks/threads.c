/* Calls that tell the recorder something about a thread. */
#include <threads.h>

#include "preload/loader/next.h"
#include "preload/mappings/pages.h"
#include "preload/mappings/stack_usage.h"
#include "preload/process/start.h"
#include "preload/process/threads.h"
#include "preload/store/plan.h"

NEXT_FUNCTION(pthread_create);
NEXT_FUNCTION(thrd_create);
NEXT_FUNCTION(pthread_setname_np);

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    if (start_catch_up(HOOK_FRAME[1]))
        threads_expect_another();
    if (owner_state() == OWNER_RECORDING && plan->options.stacks)
        stack_usage_wrap(&routine, &argument);
    int error = NEXT(pthread_create)(thread, attributes, routine, argument);
    pages_catch_up(HOOK_FRAME);
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    if (start_catch_up(HOOK_FRAME[1]))
        threads_expect_another();
    return NEXT(thrd_create)(thread, routine, argument);
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    int error = NEXT(pthread_setname_np)(thread, name);
    if (!error && owner_is_caller())
        thread_states_rename(thread, name);
    return error;
}
