#include <string.h>

#include "analyzer/report/parts.h"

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

void print_missing_names(const struct report *report)
{
    const struct blame *blame = report->blame;
    struct module_list nameless = {0};
    struct module_list lineless = {0};
    for (uint32_t place = 0; place < blame->place_count; place++) {
        const struct function *function = blame_place_function(blame, place);
        if (function->module && !blame->places[place].folded && !blame->places[place].file)
            add_module(function->nameless ? &nameless : &lineless, function->module);
    }
    if (!nameless.count && !lineless.count)
        return;
    char *modules = list_text(nameless.count ? &nameless : &lineless);
    bool from_massif = report->profile->massif_source != NULL;
    print_heading(report->terminal, nameless.count ? "Names are missing" : "Lines are missing",
                  "no debug information for %s. %s", modules,
                  from_massif ? "Build with -g or install the debug packages, and profile again."
                              : "Build your own code with -g. For the rest, install the debug "
                                "packages (NAME-dbgsym on Debian) and run this, which also takes "
                                "--debug-dir=DIR and --debuginfod:");
    if (!from_massif)
        suggest_command(report, "symbolize", false, "");
    free(modules);
}
