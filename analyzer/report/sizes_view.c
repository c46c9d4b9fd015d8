/* The histogram of the sizes of requests, or of live blocks. */
#include <math.h>
#include <string.h>

#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { LONGEST_BAR = 40 };

struct histogram {
    struct size_bucket buckets[SIZE_BUCKETS], total;
    bool is_of_live_blocks;
};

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

static void print_bucket(const struct report *report, const struct histogram *histogram, int bucket,
                         double fraction)
{
    struct terminal *terminal = report->terminal;
    const struct size_bucket *sizes = &histogram->buckets[bucket];

    terminal_print(terminal, STYLE_PLAIN, "%9s %8s %12s",
                   bucket ? power_text(bucket - 1).text : "0 B", power_text(bucket).text,
                   text_count(sizes->allocations).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(sizes->allocations, histogram->total.allocations).text);
    terminal_print(terminal, STYLE_PLAIN, " %10s", text_bytes(sizes->bytes).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(sizes->bytes, histogram->total.bytes).text);
    int length = (int)round(fraction * fmin(terminal_room(terminal) - 2, LONGEST_BAR));
    for (int i = 0; i < length; i++)
        terminal_print(terminal, STYLE_PLAIN, "%s%s", i ? "" : "  ",
                       terminal_glyph(terminal, "█", "#"));
    terminal_end_line(terminal);
}

static void print_sizes(const struct report *report, const struct histogram *histogram)
{
    const struct size_bucket *sizes = histogram->buckets;
    const char *noun = histogram->is_of_live_blocks ? "blocks" : "calls";
    bool by_bytes = report->options->selectors.metric == METRIC_ALLOCATED ||
                    report->options->selectors.metric == METRIC_LIVE;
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
    print_heading(report->terminal,
                  histogram->is_of_live_blocks ? "Sizes of live blocks" : "Sizes requested",
                  "bars show %s", by_bytes ? "bytes" : noun);
    terminal_print(report->terminal, STYLE_FAINT, "%9s %8s %12s %6s %10s %6s", "from", "below",
                   noun, "%", "bytes", "%");
    terminal_end_line(report->terminal);
    for (int bucket = first; bucket <= last; bucket++)
        print_bucket(report, histogram, bucket,
                     (double)(by_bytes ? sizes[bucket].bytes : sizes[bucket].allocations) / most);
}

static void put_sizes(const struct report *report, const struct histogram *histogram)
{
    struct json_object *buckets = put_array(report->json, "sizes");
    for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
        const struct size_bucket *sizes = &histogram->buckets[bucket];
        if (!sizes->allocations)
            continue;
        uint64_t smallest = smallest_in(bucket);
        struct json_object *object = put_object(buckets, NULL);
        json_object_object_add(object, "min_bytes", json_object_new_uint64(smallest));
        json_object_object_add(object, "max_bytes",
                               json_object_new_uint64(bucket ? smallest + (smallest - 1) : 0));
        put_number(object, histogram->is_of_live_blocks ? "blocks" : "allocations",
                   sizes->allocations);
        put_number(object, "bytes", sizes->bytes);
    }
}

static void count_live_blocks(const struct report *report, struct histogram *histogram)
{
    const struct inspection *inspection = report->profile->inspection;
    for (size_t i = 0; i < inspection->sizes.count; i++) {
        const struct live_size *size = &inspection->sizes.items[i];
        if (!report->blame->included[size->site])
            continue;
        histogram->buckets[size->bucket].allocations += size->amount.blocks;
        histogram->buckets[size->bucket].bytes += size->amount.bytes;
    }
}

bool report_sizes(const struct report *report, struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    struct histogram histogram = {.is_of_live_blocks =
                                      report->blame->filtered || selectors->metric == METRIC_LIVE};
    if (report->profile->totals[MEASURE_ALLOCATIONS] == UNMEASURED)
        return error_set(error, "--view=sizes: the profile does not record the sizes of requests");
    if (selectors->snapshot != NOT_GIVEN ||
        (selectors->metric != METRIC_DEFAULT &&
         (histogram.is_of_live_blocks
              ? selectors->metric != METRIC_LIVE
              : selectors->metric != METRIC_CALLS && selectors->metric != METRIC_ALLOCATED)))
        return error_set(error, "--view=sizes counts all requests of the run, by --metric=calls or "
                                "allocated; or live blocks, with --metric=live, --focus or --hide");
    if (histogram.is_of_live_blocks && !report->profile->inspection)
        return lacks_inspection(report->profile, "--view=sizes of live blocks", error);
    if (histogram.is_of_live_blocks)
        count_live_blocks(report, &histogram);
    else
        memcpy(histogram.buckets, report->profile->sizes, sizeof histogram.buckets);
    for (int bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
        histogram.total.allocations += histogram.buckets[bucket].allocations;
        histogram.total.bytes += histogram.buckets[bucket].bytes;
    }
    (report->json ? put_sizes : print_sizes)(report, &histogram);
    return true;
}
