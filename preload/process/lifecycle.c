#include "preload/process/lifecycle.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/base/memory.h"
#include "preload/hooks/allocator.h"
#include "preload/hooks/guard.h"
#include "preload/hooks/native.h"
#include "preload/hooks/operators.h"
#include "preload/process/bypass.h"
#include "preload/process/ending.h"
#include "preload/process/environment.h"
#include "preload/process/filing.h"
#include "preload/process/relatives.h"
#include "preload/process/sanitizers.h"
#include "preload/process/stack_usage.h"
#include "preload/record/events.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/modules.h"

enum {
    MAX_NAME_VARIABLES = 32,
    LIBRARY_RESIDENT_BYTES = 400 << 10,
    QUICKLY_FILED_BYTES = 4 << 20, /* Tables that a child can go through in about a millisecond. */
};

static struct run_plan plan;
static char plan_variable[RUN_PLAN_TEXT_SIZE];
static bool made_plan, has_bad_plan;

/* What fork's handler saw, until the child's recording starts. */
static struct {
    int pid;
    uint64_t at_ns;
} forked;

static struct address_range module_range(const void *address)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return (struct address_range){0};
    return (struct address_range){(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end};
}

static int64_t mapped_size(const void *address)
{
    struct address_range range = module_range(address);
    return (int64_t)round_up(range.end - range.start, recorder.page_size);
}

static bool settle_plan(char **environment)
{
    static char message[OPTION_MESSAGE_SIZE];
    const char *inherited = environment_value(environment, RUN_PLAN_VARIABLE);
    const char *options = environment_value(environment, "MASSLINE_OPTIONS");
    made_plan = !inherited || !inherited[0];
    if (made_plan ? run_plan_make(&plan, options ? options : "", environment, message)
                  : run_plan_parse(&plan, inherited, message))
        return run_plan_format(&plan, plan_variable);
    recorder_say("the program runs unprofiled: ", message);
    has_bad_plan = true;
    return false;
}

/* Picks out the variables that an output's name draws on with %q. */
static uint32_t find_name_variables(char **environment, char **variables)
{
    uint32_t count = 0;
    for (const char *use = plan_variable;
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

static bool open_recording(char **environment)
{
    static char *variables[MAX_NAME_VARIABLES + 1];
    uint32_t variable_count = find_name_variables(environment, variables);
    char *fixed[] = {plan_variable + sizeof RUN_PLAN_VARIABLE, (char *)allocator_name(), NULL};
    char *const *texts[] = {fixed, variables, initial_arguments(), NULL};
    int cause = store_start(texts, variable_count) && frames_start() ? 0 : ENOMEM;
    if (cause && recorder.pid != plan.root_pid)
        relatives_count_lost(1);
    if (!cause && (recorder.pid == plan.root_pid || plan.options.trace_children == CHILDREN_YES))
        cause = filing_now();
    if (cause && recorder.pid == plan.root_pid)
        recorder_say("the program runs unprofiled, since no recording could be made: ",
                     strerrordesc_np(cause));
    return !cause;
}

static bool start_recording(void)
{
    char **environment = environ ? environ : initial_environment();
    if (!settle_plan(environment))
        return false;
    /* An exec that the hooks did not see, such as system()'s, has brought the preload here. */
    if (plan.options.trace_children == CHILDREN_NO && system_call(SYS_getpid) != plan.root_pid)
        return false;
    const struct run_options *options = &plan.options;
    recorder.alignment_mask = (uint64_t)options->alignment - 1;
    recorder.admin_bytes = (uint64_t)options->heap_admin;
    recorder.tally_per_row = options->ignore_fns.count > 0;
    recorder.fast_unwinder = options->unwinder == UNWINDER_FAST;
    recorder.paused = recorder.ever_paused = options->start_paused;
    block_plane_mask = allocator_is_glibc() ? 0 : 3;
    modules_start();
    if (!open_recording(environment))
        return false;
    memory_account(mapped_size(&recorder), LIBRARY_RESIDENT_BYTES / 4, LIBRARY_RESIDENT_BYTES);
    system_call(SYS_madvise, &wiped, sizeof wiped, MADV_WIPEONFORK);
    recorder.pages_as_heap = options->pages_as_heap;
    bypass_check_own_malloc();
    native_calls_rebind();
    return true;
}

static const struct link_map *last_module(void)
{
    const struct link_map *module = module_at(&recorder);
    while (module->l_next)
        module = module->l_next;
    return module;
}

static void load_libunwind_once(void)
{
    static bool is_loaded;
    if (is_loaded)
        return;
    is_loaded = true;
    const struct link_map *module = last_module();
    libunwind_load();
    recorder_lock();
    while ((module = module->l_next))
        memory_account(mapped_size(module->l_ld), 0, 0);
    recorder_unlock();
}

static bool needs_libunwind_at_once(void)
{
#if defined(__x86_64__)
    return !recorder.fast_unwinder;
#else
    return true;
#endif
}

/* No second thread can exist yet: pthread_create is hooked, and starts the recorder. */
static void start(uintptr_t caller)
{
    int saved_errno = errno;
    allocator_begin_bootstrap();
    recorder.page_size = getauxval(AT_PAGESZ);
    recorder.own_code = module_range(&recorder);
    recorder.loader_code = module_range((const void *)_r_debug.r_brk);
    recorder.plan = &plan;
    allocator_resolve();
    bool is_sanitized = sanitizer_stand_aside();
    next_functions_resolve();
    operators_resolve();
    bool is_recording = !is_sanitized && start_recording();
    /* The loader may not be re-entered, nor called before libc is set up. */
    if (is_recording && needs_libunwind_at_once() && environ &&
        !range_holds(recorder.loader_code, caller))
        load_libunwind_once();
    allocator_end_bootstrap();
    recorder.status = is_recording ? RECORDING : PASSIVE;
    recorder_new_generation();
    errno = saved_errno;
}

/* The first call after a fork may come from a vfork child of that child, which has its memory and
 * its thread's clock. */
static int pid_of_child(void)
{
    enum { CLOCK_KIND_BITS = 3 };
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return forked.pid && ~(clock >> CLOCK_KIND_BITS) == forked.pid ? forked.pid
                                                                   : (int)system_call(SYS_getpid);
}

/* Where every fork is to be kept, even one that is killed at once, and that costs little. */
static bool files_forks_at_once(void)
{
    return plan.options.trace_children != CHILDREN_AUTO && !recorder.sandboxed &&
           recorder.header->own_anonymous < QUICKLY_FILED_BYTES;
}

static void restart_in_child(void)
{
    bool files_at_once = files_forks_at_once();
    struct writer *parents = this_thread.writer;
    bool was_stopped = recorder.status == STOPPED;
    enum rec_stop cause = recorder.header->stop;
    /* Nothing may be booked, nor a failure noted, until the header is the child's own. */
    recorder.status = PASSIVE;
    memory_after_fork();
    writers_after_fork();
    level_after_fork();
    ledger_after_fork();
    timeline_after_fork();
    filing_after_fork();
    stack_usage_after_fork();
    libunwind_after_fork(true);
    bool restarted = store_restart(pid_of_child(), forked.pid ? forked.at_ns : monotonic_ns());
    forked.pid = 0;
    if (!restarted) {
        recorder.header = NULL;
        relatives_count_lost(1);
        return;
    }
    recorder.header->stop = cause;
    recorder.status = was_stopped ? STOPPED : RECORDING;
    struct writer *writer = parents && parents->regions.depth ? writer_claim() : NULL;
    if (writer) {
        writer->regions = parents->regions;
        writer->root_node = parents->root_node;
    }
    if (files_at_once)
        filing_now();
}

bool lifecycle_catch_up(uintptr_t caller)
{
    if (this_thread.bootstrapping)
        return false;
    if (recorder.status == UNSTARTED)
        start(caller);
    if (recorder.status != PASSIVE && !wiped.generation) {
        recorder_lock();
        if (recorder.status != PASSIVE && !wiped.generation)
            restart_in_child();
        recorder_new_generation();
        recorder_unlock();
    }
    return recorder.status != PASSIVE;
}

bool lifecycle_is_current(void)
{
    return (recorder.status == RECORDING || recorder.status == STOPPED) && wiped.generation &&
           (recorder.sandboxed || system_call(SYS_getpid) == recorder.pid);
}

bool lifecycle_is_own_process(uintptr_t caller)
{
    return lifecycle_catch_up(caller) && lifecycle_is_current();
}

static void before_fork(void)
{
    allocator_set_locked(true);
    if (wiped.generation)
        libunwind_before_fork();
}

static void after_fork_in_parent(void)
{
    if (wiped.generation)
        libunwind_after_fork(false);
    allocator_set_locked(false);
    ending_after_fork_in_parent();
}

static void after_fork_in_child(void)
{
    allocator_set_locked(false);
    forked.pid = (int)system_call(SYS_getpid);
    /* Emulators accept MADV_WIPEONFORK, and ignore it. */
    if (wiped.generation && recorder.pid != forked.pid) {
        wiped.generation = 0;
        wiped.lock = 0;
    }
    forked.at_ns = monotonic_ns();
    if (wiped.generation)
        forked.pid = 0; /* An earlier handler has allocated. */
    else if (recorder.status != PASSIVE && files_forks_at_once())
        lifecycle_catch_up(0);
}

/* What is not safe from inside malloc, which setenv or the loader may have called. */
__attribute__((constructor)) static void finish_starting(void)
{
    int saved_errno = errno;
    if (!lifecycle_catch_up(0)) {
        if (has_bad_plan || (plan.options.trace_children == CHILDREN_NO && !made_plan))
            environment_clean_in_place(environ);
        return;
    }
    allocator_begin_bootstrap();
    load_libunwind_once();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    environment_pin_preload();
    ending_prepare();
    allocator_end_bootstrap();
    allocator_set_locked(false);
    if (made_plan)
        environment_put(plan_variable, RUN_PLAN_VARIABLE);
    if (made_plan && plan.options.allocator)
        recorder_say("--allocator needs 'massline run'; ",
                     "or name the allocator in LD_PRELOAD, after libmassline.so");
    struct writer *self = recorder.pages_as_heap ? hook_enter(HOOK_FRAME, TO_RELEASE) : NULL;
    if (self) {
        pages_settle(self);
        hook_leave();
    }
    errno = saved_errno;
}
