#include <string.h>

#include "analyzer/analysis/run_times.h"
#include "analyzer/model/python_frames.h"
#include "analyzer/report/parts.h"

static bool lacks_python_frames(const struct profile *profile)
{
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (strcmp(profile->warnings.items[i].code, PYTHON_UNSUPPORTED) == 0)
            return false;
    return profile_ran_python(profile) && !profile_has_python_frames(profile);
}

void print_run_time_hints(const struct report *report)
{
    const struct function_index *index = &report->blame->index;
    if (lacks_python_frames(report->profile))
        print_heading(report->terminal, "This is Python",
                      "profile it with --python=yes to see its own functions and lines, and to "
                      "count its small objects.");
    if (report->profile->massif_source)
        return;
    const struct run_time *run_time = find_run_time(report->profile);
    bool has_nameless = false, has_named = false, has_interpreted = false;
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        bool is_generated =
            function->kind == FRAME_CODE && !function->module && !function->is_python;
        has_nameless |= is_generated && function->nameless;
        has_named |= is_generated && !function->nameless;
        has_interpreted |= run_time && is_run_time_interpreter(run_time, function);
    }
    if (run_time && !has_named && (has_nameless || has_interpreted))
        print_heading(report->terminal, "Generated code has no names", "run %s with %s",
                      run_time->name, run_time->flags);
    else if (has_interpreted)
        print_heading(report->terminal, "Interpreted functions have no names", "to name them, %s",
                      run_time->interpreter_advice);
    else if (has_nameless && !has_named)
        print_heading(report->terminal, "Generated code has no names",
                      "have its run time write /tmp/perf-PID.map, as for perf.");
}
