#include "analyzer/exports/exports.h"

#include "analyzer/analysis/flat.h"
#include "analyzer/base/output.h"
#include "analyzer/exports/pprof.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/subject.h"

static void export_pprof(const struct blame *blame, const struct weights *weights, FILE *stream)
{
    struct pprof *pprof = pprof_new(weights);
    pprof_add(pprof, blame, false);
    size_t merged = pprof_finish(pprof, blame->selectors->top != 0, stream);
    if (merged)
        notice("the %s smallest stacks are merged, to fit the limits of profile stores; --top=0 "
               "keeps all",
               text_count((int64_t)merged).text);
}

static void (*const writers[])(const struct blame *, const struct weights *, FILE *) = {
    [FORMAT_FOLDED] = export_folded,
    [FORMAT_CALLGRIND] = export_callgrind,
    [FORMAT_PPROF] = export_pprof,
    [FORMAT_DOT] = export_dot,
};

/* --top keeps the stacks that are blamed on the largest functions. */
static void keep_top_functions(struct blame *blame, struct weights *weights, size_t limit)
{
    struct flat_table table = flat_table_build(blame, weights, BY_FUNCTION);
    bool *kept = xcalloc(blame->index.functions.count, sizeof *kept);
    for (size_t i = 0; i < table.rows.count && i < limit; i++)
        kept[table.rows.items[i].function] = true;
    int64_t dropped = 0;
    for (size_t i = 0; i < blame->profile->sites.count; i++) {
        uint32_t call_site = blame_first(blame, blame->profile->sites.items[i].stack).call_site;
        if (!kept[blame->call_sites[call_site].function]) {
            dropped += weights->values[i];
            weights->values[i] = 0;
            blame->included[i] = false;
        }
    }
    if (dropped)
        notice("--top=%zu leaves out %s of %s", limit, text_value(weights->unit, dropped).text,
               text_value(weights->unit, weights->total).text);
    weights->total -= dropped;
    free(kept);
    flat_table_free(&table);
}

static bool write_export(const struct subject *subject, const struct export_options *options,
                         struct error *error)
{
    const struct selectors *selectors = &options->selectors;
    bool whole_timeline = options->format == FORMAT_MASSIF && selectors->top <= 0 &&
                          selectors->metric == METRIC_DEFAULT && selectors->snapshot == NOT_GIVEN;
    struct weights weights = {0};
    larger_process_notice(subject->profile, subject->path);
    if (!blame_check_focus(subject->blame, error) ||
        (!whole_timeline && !weights_select(&weights, subject->blame, error)))
        return error_name_file(error, subject->path);
    if (selectors->top > 0 && options->format != FORMAT_DOT)
        keep_top_functions(subject->blame, &weights, (size_t)selectors->top);
    struct output output;
    bool opened = output_open(&output, options->output, error);
    if (opened && options->format == FORMAT_MASSIF)
        export_massif(subject->profile, subject->blame, whole_timeline ? NULL : &weights,
                      output.stream);
    else if (opened)
        writers[options->format](subject->blame, &weights, output.stream);
    weights_free(&weights);
    return opened && output_close(&output, error);
}

bool export_file(const struct export_options *options, const char *path, struct error *error)
{
    struct subject subject;
    bool done = subject_open(&subject, path, &options->selectors, error) &&
                write_export(&subject, options, error);
    subject_close(&subject);
    return done;
}
