#include <string.h>

#include "analyzer/blame/library_code.h"
#include "analyzer/model/python_frames.h"
#include "analyzer/report/report.h"

enum { MODULES_NAMED = 3 };

struct module_list {
    const char *paths[MODULES_NAMED];
    size_t count;
    bool more;
};

static void add_module(struct module_list *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->paths[i], path) == 0)
            return;
    if (list->count < MODULES_NAMED)
        list->paths[list->count++] = path;
    else
        list->more = true;
}

/* The caller frees it. */
static char *list_text(const struct module_list *list)
{
    char *text = xstrdup("");
    for (size_t i = 0; i < list->count; i++)
        text = reconcat(text, text, i ? ", " : "", lbasename(list->paths[i]), NULL);
    return reconcat(text, text, list->more ? " and others" : "", NULL);
}

static bool is_rust_program(const struct blame *blame)
{
    static const char start[] = "std::rt::lang_start";
    for (size_t i = 0; i < blame->index.functions.count; i++)
        if (strncmp(blame->index.functions.items[i].name, start, strlen(start)) == 0)
            return true;
    return false;
}

/* Such a warning starts with the module's path, and has its own advice. */
static bool has_unreadable_debug_info(const struct profile *profile, const char *module)
{
    for (size_t i = 0; i < profile->warnings.count; i++) {
        const struct warning *warning = &profile->warnings.items[i];
        if (strcmp(warning->code, UNREADABLE_DEBUG_INFO) == 0 &&
            strncmp(warning->message, module, strlen(module)) == 0 &&
            warning->message[strlen(module)] == ':')
            return true;
    }
    return false;
}

void print_missing_names(const struct report *report)
{
    const struct blame *blame = report->blame;
    struct module_list nameless = {0};
    struct module_list lineless = {0};
    bool is_rust = is_rust_program(blame);
    print_run_time_hints(report);
    for (uint32_t call_site = 0; call_site < blame->call_site_count; call_site++) {
        const struct function *function = blame_function(blame, call_site);
        /* The `main` that rustc generates has no line numbers, even with debug information. */
        if (function->module && !blame->call_sites[call_site].folded &&
            !blame->call_sites[call_site].file &&
            !(is_rust && strcmp(function->name, "main") == 0) &&
            !has_unreadable_debug_info(report->profile, function->module))
            add_module(function->nameless ? &nameless : &lineless, function->module);
    }
    if (!nameless.count && !lineless.count)
        return;
    char *modules = list_text(nameless.count ? &nameless : &lineless);
    bool from_massif = report->profile->massif_source != NULL;
    const char *flag = is_rust ? "-g (debug = true in Cargo's profile)" : "-g";
    char *advice =
        xasprintf(from_massif ? "Build with %s or install the debug packages, and profile again."
                              : "Build your own code with %s. For the rest, install the debug "
                                "packages (NAME-dbgsym on Debian) and run this, which also takes "
                                "--debug-dir=DIR and --debuginfod:",
                  flag);
    print_heading(report->terminal, nameless.count ? "Names are missing" : "Lines are missing",
                  "no debug information for %s. %s", modules, advice);
    if (!from_massif)
        suggest_command(report, "symbolize", false, "");
    free(advice);
    free(modules);
}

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
