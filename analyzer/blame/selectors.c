#include "analyzer/blame/selectors.h"

#define FIELD(name) offsetof(struct selectors, name)

const struct option_spec metric_option_specs[] = {
    {"metric", 0, OPTION_CHOICE, FIELD(metric),
     "peak|live|allocated|calls|temporary|growth|lost|pinned|mapped|resident|untouched",
     "what to measure [peak]", 0, 0},
    {"snapshot", 0, OPTION_INTEGER, FIELD(snapshot), "N", "measure the bytes live at snapshot N", 0,
     INT32_MAX},
    {0},
};

const struct option_spec top_option_specs[] = {
    {"top", 0, OPTION_INTEGER, FIELD(top), "N", "show the N largest entries; 0 shows all", 0,
     INT32_MAX},
    {0},
};

const struct option_spec blame_option_specs[] = {
    {"focus", 0, OPTION_LIST, FIELD(focus), "NAME",
     "keep only stacks through this function, region, file, library or thread, or blocks of this "
     "type; a prefix such as region: or type: says which",
     0, 0},
    {"hide", 0, OPTION_LIST, FIELD(hide), "NAME", "leave out the stacks that --focus would keep", 0,
     0},
    {"alloc-fn", 0, OPTION_LIST, FIELD(alloc_fns), "NAME",
     "blame this function's callers in its place", 0, 0},
    {"fold", 0, OPTION_YES_NO, FIELD(fold), "yes|no",
     "blame the callers of wrappers and standard libraries [yes]", 0, 0},
    {"short-names", 0, OPTION_YES_NO, FIELD(short_names), "yes|no",
     "drop parameters and long template arguments [yes]", 0, 0},
    {0},
};

bool selectors_check(const struct selectors *selectors, struct error *error)
{
    if (selectors->snapshot == NOT_GIVEN || selectors->metric == METRIC_DEFAULT ||
        selectors->metric == METRIC_LIVE || selectors->metric == METRIC_MAPPED)
        return true;
    return error_set(
        error, "a snapshot holds live and mapped bytes, so --snapshot takes no other --metric");
}

size_t selectors_limit(const struct selectors *selectors, size_t usual)
{
    if (selectors->top == NOT_GIVEN)
        return usual;
    return selectors->top ? (size_t)selectors->top : SIZE_MAX;
}
