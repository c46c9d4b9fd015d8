#include "preload/process/sanitizers.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/run_plan.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/basics.h"
#include "preload/os/kernel.h"
#include "preload/process/environment.h"

/* Warns that the program runs unprofiled. If none of its code has run yet, starts it afresh without
 * the preload. This may run while the sanitizer starts, when few of libc's functions work through
 * it. */
static void leave_to_sanitizer(void)
{
    static bool has_been_here;
    static char program[PATH_MAX];
    char **environment = environ ? environ : initial_environment();
    if (has_been_here)
        return;
    has_been_here = true;
    if (!environment_find(environment, RUN_PLAN_VARIABLE))
        kernel_say("the program runs unprofiled, since it is built with a sanitizer, which ",
                   "replaces malloc; rebuild it without -fsanitize");
    /* libc sets `environ` before any other constructor runs. */
    if (!environ &&
        system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, PATH_MAX - 1) > 0 &&
        environment_clean_in_place(environment))
        system_call(SYS_execve, program, initial_arguments(), environment);
}

bool sanitizer_stand_aside(void)
{
    if (!symbols_first_definer(_r_debug.r_map, "__sanitizer_get_allocated_size"))
        return false;
    leave_to_sanitizer();
    return true;
}

const char *__asan_default_options(void);

/* AddressSanitizer calls this first of all, and would then refuse to run after another library. */
EXPORT const char *__asan_default_options(void)
{
    leave_to_sanitizer();
    return "verify_asan_link_order=0";
}
