#include "preload/process/start.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/run_plan.h"
#include "preload/count/blocks.h"
#include "preload/count/rows.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/loader/symbols.h"
#include "preload/os/basics.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/process/bypass.h"
#include "preload/process/ending.h"
#include "preload/process/environment.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/fork.h"
#include "preload/process/helper_process.h"
#include "preload/process/ignore_fn.h"
#include "preload/process/inspection.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"
#include "preload/unwind/libunwind.h"

enum { MAX_NAME_VARIABLES = 32 };

static bool is_skipped;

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

/* A sanitizer replaces malloc and much of libc, so its program cannot be profiled. The launcher and
 * the exec hooks keep the preload out of such a program; this is for when it gets in all the same.
 * True if there is one. */
static bool sanitizer_stand_aside(void)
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

/* Picks out the variables that an output's name draws on with %q. */
static uint32_t find_name_variables(char **environment, char **variables)
{
    uint32_t count = 0;
    for (const char *use = plan_variable();
         (use = strstr(use, "%q{")) && count < MAX_NAME_VARIABLES;) {
        use += strlen("%q{");
        size_t length = strcspn(use, "}");
        for (char **entry = environment; *entry; entry++) {
            if (strncmp(*entry, use, length) == 0 && (*entry)[length] == '=') {
                variables[count++] = *entry;
                break;
            }
        }
    }
    variables[count] = NULL;
    return count;
}

/* Returns 0 or an errno. */
static int open_store(char **environment)
{
    static char *variables[MAX_NAME_VARIABLES + 1];
    uint32_t variable_count = find_name_variables(environment, variables);
    char *fixed[] = {plan_variable() + sizeof RUN_PLAN_VARIABLE, (char *)allocator_name(), NULL};
    char *const *texts[] = {fixed, variables, initial_arguments(), NULL};

    rows_start(plan->options.ignore_fns.count > 0 ? ignore_fn_covers : NULL);
    int cause = store_start(texts, variable_count) && unwind_start(blocks_watch) &&

                        blocks_start(allocator_is_glibc() && !plan->options.python ? 1 : MAX_PLANES)
                    ? 0
                    : ENOMEM;
    if (!cause)
        inspection_make_possible();
    return cause;
}

static bool open_recording(char **environment)
{
    bool is_first = system_call(SYS_getpid) == plan->root_pid;
    int cause = open_store(environment);
    if (cause && !is_first)
        relatives_count_lost(1);
    if (!cause && (is_first || plan->options.trace_children == CHILDREN_YES))
        cause = file_create_now();
    if (cause && is_first)
        kernel_say("the program runs unprofiled, since no recording could be made: ",
                   strerrordesc_np(cause));
    return !cause;
}

static bool start_recording(void)
{
    char **environment = environ ? environ : initial_environment();
    if (!plan_settle(environment))
        return false;
    FOR_EACH_FEATURE (each, declines)
        is_skipped |= (*each)->declines();
    if (is_skipped)
        return false;
    owner_set_paused(plan->options.start_paused);
    environment_find_library();
    helper_prepare();
    FEATURES_ANNOUNCE(prepare, ());
    if (!open_recording(environment))
        return false;
    memory_adopt(own_code);
    memory_account(REC_LIBRARY_RESIDENT_BYTES / 4, REC_LIBRARY_RESIDENT_BYTES);
    return true;
}

/* No second thread can exist yet: whatever starts one allocates first. */
static void start(uintptr_t caller)
{
    int saved_errno = errno;
    allocator_begin_bootstrap();
    kernel_start();
    loader_start();
    allocator_resolve();
    bool is_sanitized = sanitizer_stand_aside();
    next_functions_resolve();
    bool is_recording = !is_sanitized && start_recording();
    if (!is_recording)
        owner_stand_down();
    hooks_connect(is_recording);
    /* The loader may not be re-entered, nor called before libc is set up. */
    if (is_recording && libunwind_is_needed_throughout() && environ &&
        !range_holds(loader_code, caller))
        libunwind_load();
    allocator_end_bootstrap();
    if (is_recording) {
        FEATURES_ANNOUNCE(started, ());
        bypass_check_own_malloc();
    }
    errno = saved_errno;
}

int start_attached(const struct attachment *attachment)
{
    static char *no_variables[] = {NULL};
    if (!plan_take(attachment->plan))
        return EINVAL;
    allocator_begin_bootstrap();
    allocator_resolve();
    allocator_adopt_patches();
    owner_set_paused(true); /* As after a pause, the release of an unknown block is no fault. */
    owner_set_paused(false);
    int cause = open_store(no_variables);
    if (!cause) {
        struct rec_header *header = owner_header();
        header->pid = (int32_t)plan->root_pid; /* As the command sees it. */
        header->attached_rss = attachment->rss_bytes;
        header->attached_anonymous = attachment->anonymous_bytes;
        memcpy(header->unpatched, attachment->patches.problem, sizeof header->unpatched);
        cause = file_create_now();
    }
    if (!cause) {
        memory_account(REC_LIBRARY_RESIDENT_BYTES / 4, REC_LIBRARY_RESIDENT_BYTES);
        hooks_connect(true);
    }
    allocator_end_bootstrap();
    allocator_set_locked(false);
    return cause;
}

bool start_catch_up(uintptr_t caller)
{
    if (allocator_is_bootstrapping())
        return false;
    if (owner_state() == OWNER_UNSTARTED)
        start(caller);
    fork_catch_up();
    return owner_has_recording();
}

/* The rest of the start, which is not safe from inside a malloc that setenv or the loader has
 * called. */
__attribute__((constructor)) static void finish_starting(void)
{
    if (loader_has_attached_us()) {
        owner_stand_down();
        return;
    }
    int saved_errno = errno;
    bool is_recording = start_catch_up(0);
    FEATURES_ANNOUNCE(loaded, ());
    if (!is_recording) {
        if (plan_origin() == PLAN_REFUSED || is_skipped)
            environment_clean_in_place(environ);
        return;
    }
    allocator_begin_bootstrap();
    owner_new_generation(); /* Only the slow path notices that calls are now massline's own. */
    libunwind_load();
    fork_prepare();
    environment_pin_preload();
    ending_prepare();
    allocator_end_bootstrap();
    allocator_set_locked(false);
    if (plan_origin() == PLAN_MADE)
        environment_put(plan_variable(), RUN_PLAN_VARIABLE);
    static char conflict[OPTION_MESSAGE_SIZE];
    if (plan_origin() == PLAN_MADE &&
        !run_options_go_together(&plan->options, WAY_PRELOAD, conflict))
        kernel_say("warning: ", conflict);
    FEATURES_ANNOUNCE(ready, (HOOK_FRAME));
    errno = saved_errno;
}
