/* The page's words: the command, the headline figures, and what was left out. */
#include <stdarg.h>

#include "analyzer/analysis/plot.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/html/page_data.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"
#include "common/version.h"

__attribute__((format(printf, 1, 2))) static struct json_object *sentence(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    struct json_object *string = json_text_new(text);
    free(text);
    return string;
}

static void add_fact(struct json_object *facts, const char *title, const char *value,
                     struct json_object *detail)
{
    struct json_object *fact = put_object(facts, NULL);
    put_text(fact, "title", title);
    put_text(fact, "value", value);
    json_object_object_add(fact, "detail", detail);
}

static void add_heap_facts(struct json_object *facts, const struct profile *profile)
{
    const int64_t *totals = profile->totals;
    const struct snapshot *peak = &profile->snapshots.items[profile_peak_snapshot(profile)];
    add_fact(
        facts, profile->settings.pages_as_heap ? "Peak of mapped pages" : "Peak heap",
        text_bytes(peak->heap_bytes).text,
        sentence("%s%s at %s",
                 profile_is_sampled(profile) ? "an estimate," : text_count(peak->heap_bytes).text,
                 profile_is_sampled(profile)
                     ? text_margin(UNIT_BYTES, profile_peak_margin(profile)).text
                     : " B",
                 plot_time_text(profile, plot_time(profile, peak)).text));
    if (profile->peak_rss_bytes != UNMEASURED)
        add_fact(facts, "Peak RSS", text_bytes(profile->peak_rss_bytes).text,
                 sentence("without massline's share"));
    if (totals[MEASURE_ALLOCATIONS] != UNMEASURED && totals[MEASURE_TEMPORARY] != UNMEASURED)
        add_fact(facts, "Allocations", text_count(profile_total(profile, MEASURE_ALLOCATIONS)).text,
                 sentence("%s temporary", text_count(totals[MEASURE_TEMPORARY]).text));
    if (totals[MEASURE_ALLOCATED_BYTES] != UNMEASURED)
        add_fact(
            facts, "Bytes allocated",
            text_bytes(profile_total(profile, MEASURE_ALLOCATED_BYTES)).text,
            sentence("%s B", text_count(profile_total(profile, MEASURE_ALLOCATED_BYTES)).text));
    bool running = profile->ended.how == ENDED_RUNNING;
    if (totals[MEASURE_LIVE_BYTES] != UNMEASURED && totals[MEASURE_LIVE_BLOCKS] != UNMEASURED)
        add_fact(facts, running ? "Live now" : "Live at exit",
                 text_bytes(totals[MEASURE_LIVE_BYTES]).text,
                 sentence("in %s block%s%s", text_count(totals[MEASURE_LIVE_BLOCKS]).text,
                          totals[MEASURE_LIVE_BLOCKS] == 1 ? "" : "s",
                          !running && ended_abruptly(profile) ? "; no destructors ran" : ""));
}

static void add_run_facts(struct json_object *facts, const struct profile *profile)
{
    const struct snapshot *last = &profile->snapshots.items[profile->snapshots.count - 1];
    if (profile->massif_source)
        add_fact(facts, "Last snapshot", text_bytes(last->heap_bytes).text,
                 sentence("%s B", text_count(last->heap_bytes).text));
    char *ending = profile_tells_ending(profile) ? ending_text(profile) : xstrdup("");
    add_fact(facts, "Run", snapshot_time_text(profile, last).text, json_text_new(ending));
    free(ending);
}

static void add_notes(struct json_object *notes, const struct page *page)
{
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    if (page->pruned_trees)
        json_object_array_add(
            notes, sentence("Pruned: the trees keep the largest branches of %s stacks, and "
                            "merge the rest into \"(smaller branches)\". That changes no figure "
                            "shown. 'massline report --focus=NAME' has the rest.",
                            text_count((int64_t)profile->sites.count).text));
    if (page->pruned_functions)
        json_object_array_add(
            notes, sentence("Pruned: the table lists only the %s largest functions.",
                            text_count((int64_t)json_object_array_length(page->listed)).text));
    if (page->lists_nameless)
        json_object_array_add(
            notes, sentence("A function shown as FILE+0xOFFSET has no name in that file. "
                            "'massline symbolize' adds names once its debug file is installed."));
    if (profile->peak_shortfall_bytes > 0)
        json_object_array_add(
            notes, sentence("With several threads, the true peak may be up to %s higher.",
                            text_bytes(profile->peak_shortfall_bytes).text));
    if (page->sides[PROFILE].blame->selectors->fold)
        json_object_array_add(
            notes, sentence("Allocator wrappers and standard libraries are folded into their "
                            "callers; 'massline html --fold=no' keeps them."));
    json_object_array_add(notes, sentence("Made by massline %s.", MASSLINE_VERSION));
}

static void add_retainers(struct json_object *list, const struct blame *blame)
{
    enum { MOST_WAYS = 50 };
    struct retainers retainers = retainers_build(blame);
    for (size_t i = 0; i < retainers.list.count && i < MOST_WAYS; i++) {
        struct json_object *entry = put_object(list, NULL);
        char *way = way_text(&retainers, retainers.list.items[i].hop, "→"),
             *amount = amount_text(retainers.list.items[i].amount);
        put_text(entry, "way", way);
        put_text(entry, "amount", amount);
        free(way);
        free(amount);
    }
    retainers_free(&retainers);
}

void page_add_summary(const struct page *page, struct json_object *data)
{
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    char *command = command_text(profile);
    put_text(data, "command", command);
    free(command);
    put_flag(data, "massif", profile->massif_source != NULL);
    struct json_object *facts = put_array(data, "facts");
    if (profile->inspection) {
        char *leaks = leaks_text(profile->inspection);
        add_fact(facts, "Lost", text_bytes(inspection_lost(profile->inspection).bytes).text,
                 json_text_new(leaks));
        free(leaks);
    }
    add_retainers(put_array(data, "retainers"), page->sides[PROFILE].blame);
    add_heap_facts(facts, profile);
    add_run_facts(facts, profile);
    add_notes(put_array(data, "notes"), page);
}
