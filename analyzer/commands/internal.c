#include "analyzer/commands/command.h"

#include <libiberty/libiberty.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/error.h"
#include "analyzer/base/text.h"
#include "analyzer/launch/finish.h"
#include "analyzer/leaks/inspect.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/patching/planner.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/symbols/verdicts.h"
#include "analyzer/tracing/tracer.h"
#include "common/run_plan.h"
#include "process_layout.h"

/* For __lsan_do_recoverable_leak_check. */
static int answer_whether_lost(struct recording *recording)
{
    struct error error;
    const struct run_plan *plan = recording->plan;
    struct symbolizer *symbolizer = symbolizer_for_run(&plan->options);
    struct profile *profile =
        read_and_inspect(recording, INSPECT_WHILE_IT_WAITS, symbolizer, &error);
    struct amount lost = {0};
    if (!profile ||
        !profile_suppress_by_files(profile, &plan->options.suppressions, plan->start_dir, &error))
        error_print(&error);
    else if (!profile->inspection)
        notice("%s", profile_warning(profile, NO_LEAK_VERDICT));
    else if ((lost = inspection_lost(profile->inspection)).blocks > 0 && !plan->options.quiet)
        notice("the program asked for a leak check: %s lost in %s block%s",
               text_bytes(lost.bytes).text, text_count(lost.blocks).text, plural(lost.blocks));
    profile_free(profile);
    symbolizer_free(symbolizer);
    return lost.blocks > 0 ? INSPECTION_FOUND_LEAKS : STATUS_OK;
}

/* At the exit it says nothing: its stderr is the program's, and whoever finishes the recording
 * tells. */
int run_inspect_at_exit(char **words)
{
    struct error error;
    pid_t tracer = tracer_start();
    if (tracer != 0)
        return tracer > 0 ? tracer_wait(tracer) : STATUS_FAILED;
    finishing_prepare_process();
    struct recording *recording = words[0] ? recording_open(words[0], &error) : NULL;
    int status = STATUS_FAILED;
    if (recording && words[1] && strcmp(words[1], INSPECT_AND_ANSWER) == 0)
        status = answer_whether_lost(recording);
    else if (recording && inspect_at_exit(recording, &error))
        status = STATUS_OK;
    recording_close(recording);
    tracer_exit(status, false);
}

enum word { PATH, BUILD_ID, SIZE, MTIME, WORDS };

static bool answer(const struct run_options *options, const struct module *module)
{
    struct profile *home = profile_new();
    struct settings *settings = &home->settings;
    settings->demangle = options->demangle;
    settings->read_inline_info = options->read_inline_info;
    for (size_t i = 0; i < options->alloc_fns.count; i++)
        array_push(&settings->alloc_fns, options->alloc_fns.items[i]);
    for (size_t i = 0; i < options->ignore_fns.count; i++)
        array_push(&settings->ignore_fns, options->ignore_fns.items[i]);
    struct symbolizer *symbolizer = symbolizer_for_run(options);
    struct verdicts verdicts = {0};
    bool is_judged = symbolizer_judge_module(symbolizer, module, settings, &verdicts);
    uint64_t count = verdicts.list.count;
    if (is_judged)
        fwrite(&count, sizeof count, 1, stdout);
    if (is_judged && count > 0)
        fwrite(verdicts.list.items, sizeof *verdicts.list.items, count, stdout);
    array_free(&verdicts.list);
    symbolizer_free(symbolizer);
    profile_free(home);
    return is_judged && fflush(stdout) == 0;
}

int judge_module(char **words)
{
    static struct run_plan plan;
    char message[OPTION_MESSAGE_SIZE];
    const char *text = environment_value(environ, RUN_PLAN_VARIABLE);
    if (countargv(words) != WORDS || !text || !run_plan_parse(&plan, text, message)) {
        notice("'" JUDGE_MODULE_COMMAND "' is for the library's use");
        return STATUS_USAGE;
    }
    finishing_prepare_process();
    if (chdir(plan.start_dir) != 0) /* For relative folders of debug files. */
        notice("cannot enter '%s'", plan.start_dir);
    struct module module = {.path = words[PATH],
                            .build_id = words[BUILD_ID][0] ? words[BUILD_ID] : NULL,
                            .size_bytes = strtoll(words[SIZE], NULL, 10),
                            .mtime_ns = strtoll(words[MTIME], NULL, 10)};
    return answer(&plan.options, &module) ? STATUS_OK : STATUS_FAILED;
}

int run_plan_patches(char **words)
{
    static struct run_plan plan;
    static struct patch_plan patches;
    char message[OPTION_MESSAGE_SIZE];
    const char *text = environment_value(environ, RUN_PLAN_VARIABLE);
    if (!words[0] || !words[1] || !text || !run_plan_parse(&plan, text, message)) {
        notice("'" PLAN_PATCHES_COMMAND "' is for the library's use");
        return STATUS_USAGE;
    }
    finishing_prepare_process();
    char *path = lrealpath(words[1]);
    if (chdir(plan.start_dir) != 0) /* For relative folders of debug files. */
        notice("cannot enter '%s'", plan.start_dir);
    struct symbolizer *symbolizer = symbolizer_for_run(&plan.options);
    struct planning planning = {.plan = &patches, .hooks_python = plan.options.python};
    plan_patches(&planning, symbolizer_open_file(symbolizer, path), 0,
                 strcmp(words[0], "library") == 0 ? ROLE_LIBRARY : ROLE_PROGRAM);
    fwrite(&patches, sizeof patches, 1, stdout);
    address_ranges_free(&planning.entered);
    symbolizer_free(symbolizer);
    free(path);
    return STATUS_OK;
}
