#include "analyzer/serve/metrics.h"

#include <inttypes.h>

#include "analyzer/base/text_set.h"
#include "analyzer/exports/exports.h"
#include "analyzer/model/estimates.h"

enum { LONGEST_LABEL_BYTES = 200 };

enum source { FROM_GAUGE, FROM_TOTAL, FROM_PROFILE };
enum { FAILED_ALLOCATIONS, SAMPLE_INTERVAL, IS_COMPLETE };

/* A name that ends in _total is a counter's. */
static const struct family {
    const char *name, *help;
    enum source source;
    int index;
} families[] = {
    {"heap_bytes", "Requested bytes that are live", FROM_TOTAL, MEASURE_LIVE_BYTES},
    {"heap_blocks", "Blocks that are live", FROM_TOTAL, MEASURE_LIVE_BLOCKS},
    {"heap_peak_bytes", "The most that has been live", FROM_TOTAL, MEASURE_PEAK_BYTES},
    {"allocations_total", "Allocation calls", FROM_TOTAL, MEASURE_ALLOCATIONS},
    {"allocated_bytes_total", "Bytes that those calls asked for", FROM_TOTAL,
     MEASURE_ALLOCATED_BYTES},
    {"failed_allocations_total", "Requests that the allocator refused", FROM_PROFILE,
     FAILED_ALLOCATIONS},
    {"mapped_bytes", "The program's own mappings", FROM_GAUGE, GAUGE_MAPPED},
    {"rss_bytes", "Resident memory, without massline's share", FROM_GAUGE, GAUGE_RSS},
    {"rss_anonymous_bytes", "The anonymous part of RSS", FROM_GAUGE, GAUGE_RSS_ANONYMOUS},
    {"rss_file_bytes", "The rest of RSS: files and shared memory", FROM_GAUGE, GAUGE_RSS_FILE},
    {"rss_shared_bytes", "The shared memory within that rest", FROM_GAUGE, GAUGE_RSS_SHARED},
    {"own_rss_bytes", "massline's share of resident memory", FROM_GAUGE, GAUGE_OWN_RSS},
    {"allocator_kept_bytes", "Resident in glibc's arenas, beyond the bytes requested", FROM_GAUGE,
     GAUGE_ALLOCATOR_KEPT},
    {"allocator_resident_bytes", "Resident in jemalloc, by its own count", FROM_GAUGE,
     GAUGE_ALLOCATOR_RESIDENT},
    {"sample_interval_bytes", "0 if the heap's figures are exact; else they are estimates",
     FROM_PROFILE, SAMPLE_INTERVAL},
    {"profile_complete", "0 if recording has stopped, or misses an allocator", FROM_PROFILE,
     IS_COMPLETE},
};

enum { FAMILIES = sizeof families / sizeof *families };

static const char *const part_names[SITE_KINDS] = {[SITE_HEAP] = "heap",
                                                   [SITE_PRIVATE_MAPPING] = "private_mappings",
                                                   [SITE_SHARED_MAPPING] = "shared_mappings",
                                                   [SITE_FILE_MAPPING] = "file_mappings",
                                                   [SITE_ALLOCATOR] = "allocator",
                                                   [SITE_STACKS] = "stacks",
                                                   [SITE_STATIC_DATA] = "static_data",
                                                   [SITE_CODE_AND_FILES] = "code_and_files",
                                                   [SITE_OTHER_SHARED] = "other_shared",
                                                   [SITE_UNEXPLAINED] = "unexplained"};

struct process {
    char *labels;
    bool has_parts;
    struct residency_totals parts;
    int64_t values[FAMILIES]; /* Or UNMEASURED. */
};

/* The live bytes that are blamed on one function, in all processes. */
struct holder {
    char *labels;
    int64_t bytes;
};

struct metrics {
    ARRAY(struct process) processes;
    ARRAY(struct holder) holders; /* By the key of their labels, less one. */
    struct key_set holder_keys;
};

struct metrics *metrics_new(void)
{
    return xcalloc(1, sizeof(struct metrics));
}

/* Appends NAME="VALUE" to the labels, which it takes over. */
static char *add_label(char *labels, const char *name, const char *value)
{
    char *cut = xstrndup(value, LONGEST_LABEL_BYTES), *clean = export_text(cut);
    char *escaped = xmalloc(2 * strlen(clean) + 1), *out = escaped;
    for (const char *in = clean; *in; in++) {
        if (*in == '"' || *in == '\\')
            *out++ = '\\';
        *out++ = *in;
    }
    *out = '\0';
    labels = reconcat(labels, labels, *labels ? "," : "", name, "=\"", escaped, "\"", NULL);
    free(escaped);
    free(clean);
    free(cut);
    return labels;
}

static int64_t value_of(const struct profile *profile, const struct family *family)
{
    if (family->source == FROM_GAUGE)
        return profile->snapshots.items[profile->snapshots.count - 1].gauges[family->index];
    if (family->source == FROM_TOTAL)
        return profile_total(profile, (enum measure)family->index);
    return family->index == FAILED_ALLOCATIONS ? profile->failed_allocations
           : family->index == SAMPLE_INTERVAL  ? profile->sampling.interval_bytes
                                               : profile->complete;
}

/* Workers come and go, so their functions are summed by program, to keep the series few. */
static void add_holders(struct metrics *metrics, const struct blame *blame, const char *program)
{
    const struct profile *profile = blame->profile;
    int64_t *bytes = xcalloc(blame->index.functions.count, sizeof *bytes);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (blame->included[i] && site->measures[MEASURE_LIVE_BYTES])
            bytes[blame->call_sites[blame_first(blame, site->stack).call_site].function] +=
                site->measures[MEASURE_LIVE_BYTES];
    }
    for (uint32_t function = 0; function < blame->index.functions.count; function++) {
        if (!bytes[function])
            continue;
        char *name = blame_unique_name(blame, function);
        char *labels = add_label(add_label(xstrdup(""), "program", program), "function", name);
        uint32_t key = key_text(&metrics->holder_keys, 0, labels);
        if (key > metrics->holders.count)
            array_push(&metrics->holders, (struct holder){.labels = xstrdup(labels)});
        metrics->holders.items[key - 1].bytes += bytes[function];
        free(labels);
        free(name);
    }
    free(bytes);
}

void metrics_add(struct metrics *metrics, const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    const char *program = profile->command.count ? lbasename(profile->command.items[0]) : "";
    struct process process = {
        .labels = add_label(xasprintf("pid=\"%" PRId64 "\"", profile->pid), "program", program)};
    for (size_t i = 0; i < FAMILIES; i++)
        process.values[i] = value_of(profile, &families[i]);
    process.has_parts = profile->residency != NULL;
    if (process.has_parts)
        process.parts = residency_totals(profile);
    array_push(&metrics->processes, process);
    add_holders(metrics, blame, program);
}

static void write_heading(const char *name, const char *help, FILE *stream)
{
    bool is_counter = strcmp(strchr(name, '_') ? strrchr(name, '_') : "", "_total") == 0;
    fprintf(stream, "# HELP massline_%s %s.\n# TYPE massline_%s %s\n", name, help, name,
            is_counter ? "counter" : "gauge");
}

static void write_parts(const struct metrics *metrics, FILE *stream)
{
    write_heading("fullest_rss_bytes", "What RSS was made of at its highest reading", stream);
    for (size_t i = 0; i < metrics->processes.count; i++) {
        const struct process *process = &metrics->processes.items[i];
        for (enum site_kind kind = 0; process->has_parts && kind < SITE_KINDS; kind++)
            fprintf(stream, "massline_fullest_rss_bytes{%s,part=\"%s\"} %" PRId64 "\n",
                    process->labels, part_names[kind], process->parts.resident[kind]);
    }
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : strcmp(a->labels, b->labels);
}

static void write_holders(struct metrics *metrics, size_t most, FILE *stream)
{
    write_heading("function_heap_bytes", "Live bytes of the functions that hold most", stream);
    if (metrics->holders.count > 0)
        qsort(metrics->holders.items, metrics->holders.count, sizeof(struct holder),
              compare_holders);
    int64_t rest = 0;
    for (size_t i = 0; i < metrics->holders.count; i++) {
        const struct holder *holder = &metrics->holders.items[i];
        if (i < most)
            fprintf(stream, "massline_function_heap_bytes{%s} %" PRId64 "\n", holder->labels,
                    holder->bytes);
        else
            rest += holder->bytes;
        free(holder->labels);
    }
    fprintf(stream, "massline_function_heap_bytes{function=\"(others)\"} %" PRId64 "\n", rest);
}

void metrics_finish(struct metrics *metrics, size_t most_functions, FILE *stream)
{
    const struct process *processes = metrics->processes.items;
    write_heading("processes", "Processes that are being served", stream);
    fprintf(stream, "massline_processes %zu\n", metrics->processes.count);
    for (size_t family = 0; family < FAMILIES; family++) {
        write_heading(families[family].name, families[family].help, stream);
        for (size_t i = 0; i < metrics->processes.count; i++)
            if (processes[i].values[family] != UNMEASURED)
                fprintf(stream, "massline_%s{%s} %" PRId64 "\n", families[family].name,
                        processes[i].labels, processes[i].values[family]);
    }
    write_parts(metrics, stream);
    write_holders(metrics, most_functions, stream);
    for (size_t i = 0; i < metrics->processes.count; i++)
        free(processes[i].labels);
    array_free(&metrics->processes);
    array_free(&metrics->holders);
    key_set_free(&metrics->holder_keys);
    free(metrics);
}
