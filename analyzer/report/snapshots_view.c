/* The list of snapshots, from which to pick one for --snapshot. */
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

static void print_snapshot(struct terminal *terminal, const struct profile *profile, size_t number)
{
    const struct snapshot *snapshot = &profile->snapshots.items[number];
    int64_t rss = snapshot->gauges[GAUGE_RSS];
    terminal_print(terminal, STYLE_PLAIN, "%10zu %12s %11s %11s %11s", number,
                   snapshot_time_text(profile, snapshot).text,
                   text_bytes(snapshot->heap_bytes).text,
                   snapshot->blocks == UNMEASURED ? "-" : text_count(snapshot->blocks).text,
                   rss == UNMEASURED ? "-" : text_bytes(rss).text);
    if (snapshot->label)
        terminal_print(terminal, STYLE_STRONG, "  %s", snapshot->label);
    if (snapshot->peak)
        terminal_print(terminal, STYLE_ALERT, "  (peak)");
    else if (profile->massif_source && snapshot->has_sites)
        terminal_print(terminal, STYLE_FAINT, "  (detailed)");
    terminal_end_line(terminal);
}

void print_snapshot_table(struct terminal *terminal, const struct profile *profile,
                          bool labelled_only, size_t limit)
{
    terminal_print(terminal, STYLE_FAINT, "%10s %12s %11s %11s %11s  %s", "snapshot", "time",
                   "heap", "blocks", "RSS", "label");
    terminal_end_line(terminal);
    size_t count = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if ((!labelled_only || profile->snapshots.items[i].label) && count++ < limit)
            print_snapshot(terminal, profile, i);
    if (count <= limit)
        return;
    terminal_print(terminal, STYLE_FAINT, "%10s and %zu more; --view=snapshots shows all", "",
                   count - limit);
    terminal_end_line(terminal);
}

void put_snapshots(struct json_object *array, const struct profile *profile, bool labelled_only)
{
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        if (labelled_only && !snapshot->label)
            continue;
        struct json_object *object = put_object(array, NULL);
        put_number(object, "snapshot", (int64_t)i);
        put_figure(object, "time_ns", snapshot->time_ns);
        put_number(object, "heap_bytes", snapshot->heap_bytes);
        put_figure(object, "blocks", snapshot->blocks);
        put_figure(object, "rss_bytes", snapshot->gauges[GAUGE_RSS]);
        put_text(object, "label", snapshot->label);
        put_flag(object, "peak", snapshot->peak);
        put_flag(object, "has_functions", snapshot->has_sites);
    }
}

bool report_snapshots(const struct report *report, struct error *error)
{
    if (report->blame->filtered)
        return error_set(error, "--view=snapshots lists the whole heap: it takes no --focus or "
                                "--hide");
    if (report->json) {
        put_snapshots(put_array(report->json, "snapshots"), report->profile, false);
        return true;
    }
    print_opening(report);
    print_heading(report->terminal, "Snapshots", "--snapshot=N shows the functions of one%s",
                  report->profile->peak_rss_bytes == UNMEASURED
                      ? ""
                      : "; RSS is without massline's own share");
    print_snapshot_table(report->terminal, report->profile, false, SIZE_MAX);
    return true;
}
