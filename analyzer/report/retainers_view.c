/* What keeps reachable memory alive. */
#include "analyzer/base/text.h"
#include "analyzer/leaks/words.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { USUAL_PATHS = 15 };

static void start_row(struct terminal *terminal, int64_t bytes, int64_t whole)
{
    terminal_print(terminal, STYLE_STRONG, "%12s", text_bytes(bytes).text);
    terminal_print(terminal, STYLE_FAINT, " %7s  ", text_percent(bytes, whole).text);
}

static void print_rest(struct terminal *terminal, size_t count, size_t limit)
{
    if (count <= limit)
        return;
    terminal_print(terminal, STYLE_FAINT, "%22sand %s more; --top=0 shows all", "",
                   text_count((int64_t)(count - limit)).text);
    terminal_end_line(terminal);
}

static void print_retainers(const struct report *report, const struct retainers *retainers,
                            size_t limit)
{
    struct terminal *terminal = report->terminal;
    print_opening(report);
    print_heading(terminal, "Kept alive",
                  "%s, by the way from a root through the functions that allocated each block",
                  text_bytes(retainers->total).text);
    for (size_t i = 0; i < retainers->list.count && i < limit; i++) {
        const struct retainer *retainer = &retainers->list.items[i];
        char *path = retaining_path_text(retainers, retainer->path_node,
                                         terminal_glyph(terminal, "→", "->"));
        start_row(terminal, retainer->amount.bytes, retainers->total);
        terminal_paragraph(terminal, STYLE_PLAIN, "%s  (%s block%s)", path,
                           text_count(retainer->amount.blocks).text,
                           plural(retainer->amount.blocks));
        print_way_by_fields(terminal, retainers, retainer, 22);
        free(path);
    }
    print_rest(terminal, retainers->list.count, limit);

    const struct inspection *inspection = report->profile->inspection;
    int64_t whole = inspection_total(inspection, LEAK_REACHABLE).bytes +
                    inspection_total(inspection, LEAK_POSSIBLE).bytes;
    print_heading(terminal, "Roots", "what would be freed without each%s",
                  report->blame->filtered ? ", selected or not" : "");
    for (size_t i = 0; i < retainers->roots.count && i < limit; i++) {
        const struct root_share *share = &retainers->roots.items[i];
        char *root = root_text(&inspection->roots.items[share->root]);
        start_row(terminal, share->sole_bytes,
                  whole > share->sole_bytes ? whole : share->sole_bytes);
        if (share->bytes > share->sole_bytes)
            terminal_paragraph(terminal, STYLE_PLAIN, "%s  (and %s that other roots reach too)",
                               root, text_bytes(share->bytes - share->sole_bytes).text);
        else
            terminal_paragraph(terminal, STYLE_PLAIN, "%s", root);
        free(root);
    }
    print_rest(terminal, retainers->roots.count, limit);
}

static void put_retainers(const struct report *report, const struct retainers *retainers,
                          size_t limit)
{
    put_number(report->json, "total", retainers->total);
    struct json_object *paths = put_array(report->json, "retainers"),
                       *roots = put_array(report->json, "roots");
    for (size_t i = 0; i < retainers->list.count && i < limit; i++)
        put_retainer(put_object(paths, NULL), retainers, &retainers->list.items[i]);
    for (size_t i = 0; i < retainers->roots.count && i < limit; i++) {
        const struct root_share *share = &retainers->roots.items[i];
        struct json_object *object = put_object(roots, NULL);
        put_root(object, &report->profile->inspection->roots.items[share->root]);
        put_number(object, "sole_bytes", share->sole_bytes);
        put_number(object, "bytes", share->bytes);
    }
}

bool report_retainers(const struct report *report, struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    if (!report->profile->inspection)
        return lacks_inspection(report->profile, "--view=retainers", error);
    if (selectors->snapshot != NOT_GIVEN ||
        (selectors->metric != METRIC_DEFAULT && selectors->metric != METRIC_LIVE))
        return error_set(error, "--view=retainers shows what was live at the inspection, so it "
                                "takes no --snapshot and no other --metric");
    struct retainers retainers = retainers_build(report->blame);
    (report->json ? put_retainers : print_retainers)(report, &retainers,
                                                     selectors_limit(selectors, USUAL_PATHS));
    retainers_free(&retainers);
    return true;
}
