/* Callgrind's format, for KCachegrind and callgrind_annotate. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/base/text_set.h"
#include "analyzer/exports/exports.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"

struct writer {
    const struct blame *blame;
    FILE *stream;
    struct key_set modules, files, names;
};

/* A text is spelled out only with the first use of its number. */
static void write_text(const struct writer *writer, const char *key, struct key_set *ids,
                       const char *text)
{
    char *clean = export_text(text);
    uint32_t fresh = (uint32_t)ids->parts.count + 1;
    uint32_t id = key_text(ids, 0, clean);
    fprintf(writer->stream, "%s=(%" PRIu32 ")%s%s\n", key, id, id == fresh ? " " : "",
            id == fresh ? clean : "");
    free(clean);
}

/* Returns the call site's line, or 0 if that lies in another file than its function. */
static uint32_t write_function(struct writer *writer, uint32_t call_site, bool called)
{
    const struct function *function = blame_function(writer->blame, call_site);
    const struct call_site *where = &writer->blame->call_sites[call_site];
    write_text(writer, called ? "cob" : "ob", &writer->modules, function->module);
    write_text(writer, called ? "cfi" : "fl", &writer->files, function->file);
    char *name = blame_unique_name(writer->blame, where->function);
    write_text(writer, called ? "cfn" : "fn", &writer->names, name);
    free(name);
    return where->file && function->file && strcmp(where->file, function->file) == 0 ? where->line
                                                                                     : 0;
}

static void write_own_costs(struct writer *writer, const struct weights *weights)
{
    const struct blame *blame = writer->blame;
    int64_t *costs = xcalloc(blame->call_site_count, sizeof *costs);
    for (size_t i = 0; i < blame->profile->sites.count; i++)
        costs[blame_first(blame, blame->profile->sites.items[i].stack).call_site] +=
            weights->values[i];
    for (uint32_t call_site = 0; call_site < blame->call_site_count; call_site++) {
        if (!costs[call_site])
            continue;
        uint32_t line = write_function(writer, call_site, false);
        fprintf(writer->stream, "%" PRIu32 " %" PRId64 "\n\n", line, costs[call_site]);
    }
    free(costs);
}

static void write_calls(struct writer *writer, const struct weights *weights)
{
    struct call_graph graph = call_graph_build(writer->blame, weights, true);
    for (size_t i = 0; i < graph.edges.count; i++) {
        const struct call_edge *edge = &graph.edges.items[i];
        uint32_t line = write_function(writer, edge->caller, false);
        uint32_t target = write_function(writer, edge->callee, true);
        /* The readers take a call that was made 0 times for a cost of the caller's own. */
        fprintf(writer->stream, "calls=%" PRId64 " %" PRIu32 "\n%" PRIu32 " %" PRId64 "\n\n",
                edge->allocations > 0 ? edge->allocations : 1, target, line, edge->value);
    }
    call_graph_free(&graph);
}

void export_callgrind(const struct blame *blame, const struct weights *weights, FILE *stream)
{
    const struct metric_info *metric = &metric_infos[weights->metric];
    char *command = command_text(blame->profile);
    char *clean = export_text(command);
    fprintf(stream,
            "# callgrind format\nversion: 1\ncreator: massline\ncmd: %s\n%spositions: line\n"
            "event: %s : %s\nevents: %s\nsummary: %" PRId64 "\n\n",
            clean, profile_is_sampled(blame->profile) ? "desc: Sampled: these are estimates\n" : "",
            metric->name, weights_title(weights).text, metric->name, weights->total);
    free(clean);
    free(command);
    struct writer writer = {.blame = blame, .stream = stream};
    write_own_costs(&writer, weights);
    write_calls(&writer, weights);
    key_set_free(&writer.modules);
    key_set_free(&writer.files);
    key_set_free(&writer.names);
}
