/* The histogram of requested sizes. */
#include <math.h>
#include <string.h>

#include "analyzer/render/view_json.h"
#include "analyzer/report/parts.h"

enum { LONGEST_BAR = 40 };

static uint64_t smallest_in(int bucket)
{
    return bucket ? (uint64_t)1 << (bucket - 1) : 0;
}

/* "16 B", "4 KiB". */
static struct short_text power_text(int exponent)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%d %s", 1 << exponent % 10, units[exponent / 10]);
    return result;
}

static void print_bucket(const struct report *report, int bucket, double fraction)
{
    struct terminal *terminal = report->terminal;
    const struct size_bucket *sizes = &report->profile->sizes[bucket];
    const int64_t *totals = report->profile->totals;
    terminal_print(terminal, STYLE_PLAIN, "%9s %8s %12s",
                   bucket ? power_text(bucket - 1).text : "0 B", power_text(bucket).text,
                   text_count(sizes->allocations).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(sizes->allocations, totals[MEASURE_ALLOCATIONS]).text);
    terminal_print(terminal, STYLE_PLAIN, " %10s", text_bytes(sizes->bytes).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(sizes->bytes, totals[MEASURE_ALLOCATED_BYTES]).text);
    int length = (int)round(fraction * fmin(terminal_room(terminal) - 2, LONGEST_BAR));
    for (int i = 0; i < length; i++)
        terminal_print(terminal, STYLE_PLAIN, "%s%s", i ? "" : "  ",
                       terminal_glyph(terminal, "█", "#"));
    terminal_end_line(terminal);
}

static void print_sizes(const struct report *report)
{
    const struct size_bucket *sizes = report->profile->sizes;
    bool by_bytes = report->options->selectors.metric == METRIC_ALLOCATED;
    int first = SIZE_BUCKETS;
    int last = -1;
    double most = 1;
    for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
        if (!sizes[bucket].allocations)
            continue;
        first = first < bucket ? first : bucket;
        last = bucket;
        most = fmax(most, (double)(by_bytes ? sizes[bucket].bytes : sizes[bucket].allocations));
    }
    print_opening(report);
    print_heading(report->terminal, "Sizes requested", "bars show %s",
                  by_bytes ? "bytes" : "calls");
    terminal_print(report->terminal, STYLE_FAINT, "%9s %8s %12s %6s %10s %6s", "from", "below",
                   "calls", "%", "bytes", "%");
    terminal_end_line(report->terminal);
    for (int bucket = first; bucket <= last; bucket++)
        print_bucket(report, bucket,
                     (double)(by_bytes ? sizes[bucket].bytes : sizes[bucket].allocations) / most);
}

static void put_sizes(const struct report *report)
{
    struct json_object *buckets = put_array(report->json, "sizes");
    for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
        const struct size_bucket *sizes = &report->profile->sizes[bucket];
        if (!sizes->allocations)
            continue;
        uint64_t smallest = smallest_in(bucket);
        struct json_object *object = put_object(buckets, NULL);
        json_object_object_add(object, "min_bytes", json_object_new_uint64(smallest));
        json_object_object_add(object, "max_bytes",
                               json_object_new_uint64(bucket ? smallest + (smallest - 1) : 0));
        put_number(object, "allocations", sizes->allocations);
        put_number(object, "bytes", sizes->bytes);
    }
}

bool report_sizes(const struct report *report, struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    if (report->profile->totals[MEASURE_ALLOCATIONS] == UNMEASURED)
        return error_set(error, "--view=sizes: the profile does not record the sizes of requests");
    if (report->blame->filtered || selectors->snapshot != NOT_GIVEN ||
        (selectors->metric != METRIC_DEFAULT && selectors->metric != METRIC_CALLS &&
         selectors->metric != METRIC_ALLOCATED))
        return error_set(error,
                         "--view=sizes counts all requests of the run, so the only "
                         "selectors that it takes are --metric=calls and --metric=allocated");
    if (report->json)
        put_sizes(report);
    else
        print_sizes(report);
    return true;
}
