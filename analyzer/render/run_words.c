#include "analyzer/render/run_words.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text.h"

enum { MOST_VICTIMS_NAMED = 5, WEIGHTY_BYTES = 1 << 20, WEIGHTY_RESIDENT_BYTES = 32 << 20 };

const char *run_resident_name(const struct whole_run *run)
{
    return whole_run_was_watched(run) ? "PSS" : "RSS";
}

static char *heap_exactness(const struct whole_run *run)
{
    struct short_text low = text_bytes(run->heap_floor_bytes);
    struct short_text high = text_bytes(run->heap_ceiling_bytes);
    char *range = strcmp(low.text, high.text) == 0
                      ? xstrdup("the total was no higher in between")
                      : xasprintf("the highest total was between %s and %s", low.text, high.text);
    char *text =
        whole_run_was_watched(run)
            ? xasprintf("The heaps were read together, at most %s apart; going by how much moved, "
                        "%s. Inherited blocks count once, and a process counts once it has "
                        "added 1 MiB.",
                        text_duration(run->heap_gap_ns).text, range)
            : xasprintf("The heaps are joined from each file's own snapshots; going by how much "
                        "moved, %s. Inherited blocks count once. Processes without a file are "
                        "missing.",
                        range);
    free(range);
    return run->sampled ? reconcat(text, text, " Under --sample, all these are estimates.", NULL)
                        : text;
}

static char *resident_exactness(const struct whole_run *run)
{
    char *text =
        whole_run_was_watched(run)
            ? xasprintf("PSS counts shared pages once, for every process. It was read at most %s "
                        "apart, and leaves out about %s of massline's own.",
                        text_duration(run->resident_gap_ns).text, text_bytes(run->own_bytes).text)
            : xstrdup(run->process_count > 1
                          ? "RSS is summed, so shared pages count once for each process. Only one "
                            "'massline run' around them all can tell PSS."
                          : "RSS is without massline's own.");
    const struct member *spike = whole_run_unseen_spike(run);
    if (spike)
        text = reconcat(text, text, " Between two readings, the RSS of ", spike->name,
                        " alone reached ", text_bytes(spike->peak_rss_bytes).text, ".", NULL);
    return text;
}

char *run_exactness_text(const struct whole_run *run, enum holding_kind kind)
{
    return kind == HELD_HEAP ? heap_exactness(run) : resident_exactness(run);
}

char *run_victims_text(const struct whole_run *run)
{
    char *text = NULL;
    int count = 0;
    for (size_t i = 0; i < run->members.count; i++) {
        const struct member *member = &run->members.items[i];
        if (!member->oom_killed || count++ >= MOST_VICTIMS_NAMED)
            continue;
        char *name = xasprintf("%s (pid %" PRId64 ")", member->name, member->pid);
        text = reconcat(text, text ? text : "The OOM killer ended", text ? ", " : " ", name, NULL);
        free(name);
    }
    return text ? reconcat(text, text, count > MOST_VICTIMS_NAMED ? " and others" : "", NULL)
                : NULL;
}

char *run_total_text(const struct whole_run *run)
{
    size_t most = 0;
    for (const struct moment *at = run->moments.items; at < run->moments.items + run->moments.count;
         at++) {
        size_t weighty = 0;
        for (size_t i = 0; i < at->holding_count; i++) {
            const int64_t *bytes = run->holdings.items[at->first_holding + i].bytes;
            weighty +=
                bytes[HELD_HEAP] >= WEIGHTY_BYTES || bytes[HELD_RESIDENT] >= WEIGHTY_RESIDENT_BYTES;
        }
        most = weighty > most ? weighty : most;
    }
    if (most < 2)
        return NULL;
    return xasprintf(
        "%s processes held at once up to %s of heap, and %s resident (%s)",
        text_count(run->process_count).text, text_bytes(whole_run_peak_bytes(run, HELD_HEAP)).text,
        text_bytes(whole_run_peak_bytes(run, HELD_RESIDENT)).text, run_resident_name(run));
}
