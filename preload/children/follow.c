#include "preload/children/follow.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/seccomp.h"
#include "preload/process/environment.h"
#include "preload/process/feature.h"
#include "preload/store/plan.h"

bool inject_is_needed(char *const *environment)
{
    if (!environment_has_preload(environment))
        return true;
    /* A program that is given MASSLINE_OPTIONS and no plan is meant to start a run of its own. */
    return plan_in(environment) ? !environment_leads_with_preload(environment)
                                : !environment_find(environment, "MASSLINE_OPTIONS");
}

static bool is_out_of_reach(const char *path, int use)
{
    long result = system_call(SYS_faccessat, AT_FDCWD, path, use);
    return result != 0 && result != -FORBIDDEN;
}

/* chroot or setuid may have put these out of reach. */
bool inject_library_can_start(void)
{
    return sandbox_allows_starting() && !is_out_of_reach(own_library_path(), R_OK) &&
           !is_out_of_reach(plan->recording_dir, W_OK);
}

/* LD_PRELOAD cannot hold every path, but it did hold the one that the library was loaded by. */
static const char *library_entry(void)
{
    return strpbrk(own_library_path(), ": ") ? module_of_massline()->l_name : own_library_path();
}

/* What --allocator named. It goes last, so that an allocator that the program is given wins. */
static const char *allocator_entry(void)
{
    bool is_chosen = plan->options.allocator && plan->launcher_pid && !allocator_is_glibc();
    return is_chosen ? allocator_module()->l_name : "";
}

static const char *plan_text(void)
{
    return plan_variable() + sizeof RUN_PLAN_VARIABLE;
}

size_t inject_size(char *const *environment)
{
    const char *given = environment_preloads(environment);
    return sizeof "LD_PRELOAD=::" + strlen(library_entry()) + (given ? strlen(given) : 0) +
           strlen(allocator_entry()) + sizeof INJECTED_PLAN_VARIABLE "=" + strlen(plan_text());
}

struct injection inject_make(char *const *environment, char *room)
{
    const char *given = environment_preloads(environment);
    char *end = stpcpy(stpcpy(room, "LD_PRELOAD="), library_entry());
    end = stpcpy(stpcpy(end, ":"), given ? given : "");
    end = stpcpy(stpcpy(end, ":"), allocator_entry()) + 1;
    stpcpy(stpcpy(end, INJECTED_PLAN_VARIABLE "="), plan_text());
    return (struct injection){room, end};
}

/* What is left behind the new end reads as one unknown entry of the auxiliary vector, which some
 * programs look for there. */
static void inject_take_back(char **environment)
{
    char **kept = environment;
    for (char **entry = environment; entry && *entry; entry++)
        if (!environment_is_injected(entry))
            *kept++ = *entry;
    if (kept && *kept)
        *kept = NULL;
}

/* `*` and `?` are wildcards, and a comma ends the pattern. */
static bool matches(const char *pattern, const char *text)
{
    const char *star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (*pattern != ',' && (*pattern == '?' || *pattern == *text)) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
    pattern += strspn(pattern, "*");
    return !*pattern || *pattern == ',';
}

static bool is_listed(const struct option_list *lists, const char *text)
{
    for (size_t i = 0; i < lists->count; i++)
        for (const char *pattern = lists->items[i]; pattern; pattern = strchr(pattern, ','))
            if (matches(pattern += *pattern == ',', text))
                return true;
    return false;
}

bool follow_skips(const char *path, char *const *arguments)
{
    const struct run_options *options = &plan->options;
    const char *name = strrchr(path, '/');
    if (is_listed(&options->trace_children_skip, path) ||
        (name && is_listed(&options->trace_children_skip, name + 1)))
        return true;
    for (char *const *word = arguments; word && *word && word[1]; word++)
        if (is_listed(&options->trace_children_skip_by_arg, word[1]))
            return true;
    return false;
}

/* An exec that the hooks did not see, such as system()'s, may have brought the preload here. */
static bool was_to_be_skipped(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return system_call(SYS_getpid) != plan->root_pid &&
           (plan->options.trace_children == CHILDREN_NO ||
            follow_skips(path ? path : "", initial_arguments()));
}

static void hook_spawning(void)
{
    if (!loader_has_attached_us())
        exec_calls_rebind();
}

static void take_back_injected(void)
{
    inject_take_back(environ);
    if (environ != initial_environment())
        inject_take_back(initial_environment());
}

const struct feature children_feature = {
    .declines = was_to_be_skipped, .start = hook_spawning, .loaded = take_back_injected};
