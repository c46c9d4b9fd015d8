/* What was done inside each region, which is what `check` judges. The largest visit comes first. */
#include <string.h>

#include "analyzer/analysis/regions.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

struct visit_row {
    const char *name;
    struct region_totals totals;
};

typedef ARRAY(struct visit_row) visit_rows;

static int compare_rows(const void *left, const void *right)
{
    const struct visit_row *a = left, *b = right;
    int64_t first = a->totals.peak_low_bytes, second = b->totals.peak_low_bytes;
    return first != second ? (first < second ? 1 : -1) : strcmp(a->name, b->name);
}

static visit_rows find_rows(const struct blame *blame)
{
    visit_rows rows = {0};
    if (blame->profile->region_visits.count == 0 || (blame->filtered && !blame->focused_regions))
        return rows;
    struct region_totals *totals = regions_by_name(blame);
    for (uint32_t id = 0; id < blame->index.functions.count; id++)
        if (totals[id].visits > 0 && (!blame->filtered || blame->focused_regions[id]))
            array_push(&rows, (struct visit_row){region_name(blame, id), totals[id]});
    free(totals);
    if (rows.count > 0)
        qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    return rows;
}

void print_visits(const struct report *report, size_t limit)
{
    struct terminal *terminal = report->terminal;
    visit_rows rows = find_rows(report->blame);
    if (rows.count == 0)
        return;
    print_heading(terminal, "Visits", "to %zu region%s", rows.count, plural((int64_t)rows.count));
    terminal_print(terminal, STYLE_FAINT, "%12s%12s%12s%12s  region", "most added", "visits",
                   "allocations", "frees");
    terminal_end_line(terminal);
    for (size_t i = 0; i < rows.count && i < limit; i++) {
        const struct region_totals *totals = &rows.items[i].totals;
        terminal_print(
            terminal, STYLE_PLAIN, "%11s%s%12s%12s%12s  ", text_bytes(totals->peak_low_bytes).text,
            totals->peak_high_bytes > totals->peak_low_bytes ? "+" : " ",
            text_count(totals->visits).text, text_count(totals->calls[CALL_ALLOCATES]).text,
            text_count(totals->calls[CALL_FREES]).text);
        print_name_and_location(terminal, STYLE_STRONG, rows.items[i].name, "");
        terminal_end_line(terminal);
    }
    array_free(&rows);
}

void put_visits(const struct report *report)
{
    struct json_object *array = put_array(report->json, "visits");
    visit_rows rows = find_rows(report->blame);
    for (size_t i = 0; i < rows.count; i++) {
        const struct region_totals *totals = &rows.items[i].totals;
        struct json_object *object = put_object(array, NULL);
        put_text(object, "region", rows.items[i].name);
        put_number(object, "visits", totals->visits);
        put_number(object, "allocations", totals->calls[CALL_ALLOCATES]);
        put_number(object, "frees", totals->calls[CALL_FREES]);
        put_number(object, "mappings", totals->calls[CALL_MAPS]);
        put_number(object, "peak_low_bytes", totals->peak_low_bytes);
        put_number(object, "peak_high_bytes", totals->peak_high_bytes);
    }
    array_free(&rows);
}
