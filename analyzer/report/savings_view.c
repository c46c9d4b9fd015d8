/* What to change, and what each change would save. */
#include "analyzer/analysis/savings.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { USUAL_SAVINGS = 15, SAVINGS_IN_SUMMARY = 3 };

static void print_saving(const struct report *report, const struct saving *saving)
{
    struct terminal *terminal = report->terminal;
    char *location = blame_location_text(report->blame, saving->call_site);
    char *advice = saving_advice(saving);
    terminal_print(terminal, STYLE_STRONG, "%12s", text_bytes(saving->bytes).text);
    terminal_print(terminal, STYLE_FAINT, "  %-15s  ", saving_kind_names[saving->kind]);
    print_name_and_location(terminal, STYLE_STRONG,
                            blame_function_name(report->blame, saving->call_site), location);
    terminal_end_line(terminal);
    terminal_move_to(terminal, 14);
    terminal_paragraph(terminal, STYLE_PLAIN, "%s", advice);
    free(advice);
    free(location);
}

static void print_savings(const struct report *report, const struct savings *savings, size_t limit)
{
    print_opening(report);
    print_heading(report->terminal, "Savings", "%s",
                  savings->list.count ? "what each change would save; for regrowth, that is bytes "
                                        "allocated over the whole run"
                                      : "none found");
    for (size_t i = 0; i < savings->list.count && i < limit; i++)
        print_saving(report, &savings->list.items[i]);
    if (savings->list.count > limit) {
        terminal_print(report->terminal, STYLE_FAINT, "%14sand %s more; --top=0 shows all", "",
                       text_count((int64_t)(savings->list.count - limit)).text);
        terminal_end_line(report->terminal);
    }
    if (!report->profile->inspection)
        print_heading(
            report->terminal, "Not looked for",
            "unused capacity, duplicates and pinned pages. Add --inspect=yes to 'massline "
            "run' or 'massline snapshot'.");
    print_missing_names(report);
}

static void put_savings(const struct report *report, const struct savings *savings, size_t limit)
{
    struct json_object *list = put_array(report->json, "savings");
    for (size_t i = 0; i < savings->list.count && i < limit; i++) {
        const struct saving *saving = &savings->list.items[i];
        const struct call_site *where = &report->blame->call_sites[saving->call_site];
        struct json_object *object = put_object(list, NULL);
        char *advice = saving_advice(saving);
        put_text(object, "kind", saving_kind_names[saving->kind]);
        put_text(object, "function", blame_function_name(report->blame, saving->call_site));
        put_text(object, "file", where->file);
        put_figure(object, "line", where->line ? where->line : UNMEASURED);
        put_number(object, "bytes", saving->bytes);
        put_text(object, "type", saving->type ? saving->type->name : NULL);
        put_figure(object, "target_bytes", saving->target_bytes);
        put_text(object, "advice", advice);
        free(advice);
    }
}

bool report_savings(const struct report *report, struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    if (report->profile->massif_source)
        return error_set(error, "--view=savings needs the JSON profile of 'massline run'");
    if (selectors->snapshot != NOT_GIVEN || selectors->metric != METRIC_DEFAULT)
        return error_set(error, "--view=savings takes no --metric and no --snapshot");
    struct savings savings = savings_find(report->blame);
    if (report->json)
        put_savings(report, &savings, selectors_limit(selectors, SIZE_MAX));
    else
        print_savings(report, &savings, selectors_limit(selectors, USUAL_SAVINGS));
    savings_free(&savings);
    return true;
}

void print_first_savings(const struct report *report, const struct savings *savings, size_t limit)
{
    size_t shown = 0;
    for (size_t i = 0; i < savings->list.count && shown < limit && shown < SAVINGS_IN_SUMMARY;
         i++) {
        if (!saving_matters(report->profile, &savings->list.items[i]))
            continue;
        if (shown++ == 0)
            print_heading(report->terminal, "Savings", "--view=savings lists all");
        print_saving(report, &savings->list.items[i]);
    }
}
