#include "analyzer/commands/plan_patches.h"

#include <libiberty/libiberty.h>
#include <stdio.h>
#include <unistd.h>

#include "analyzer/base/status.h"
#include "analyzer/patching/planner.h"
#include "analyzer/process/finish.h"

int run_plan_patches(char **words)
{
    static struct run_plan plan;
    static struct patch_plan patches;
    char message[OPTION_MESSAGE_SIZE];
    const char *text = environment_value(environ, RUN_PLAN_VARIABLE);
    if (!words[0] || !text || !run_plan_parse(&plan, text, message)) {
        notice("'" PLAN_PATCHES_COMMAND "' is for the library's use");
        return STATUS_USAGE;
    }
    finishing_prepare_process();
    char *path = lrealpath(words[0]);
    if (chdir(plan.start_dir) != 0) /* For relative folders of debug files. */
        notice("cannot enter '%s'", plan.start_dir);
    struct symbolizer *symbolizer = symbolizer_for_run(&plan.options);
    struct planning planning = {.plan = &patches};
    plan_patches(&planning, symbolizer_open_file(symbolizer, path), 0, ROLE_PROGRAM);
    fwrite(&patches, sizeof patches, 1, stdout);
    address_ranges_free(&planning.entered);
    symbolizer_free(symbolizer);
    free(path);
    return STATUS_OK;
}
