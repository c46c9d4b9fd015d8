#include "analyzer/model/whole_run.h"

/* RSS counts in full the libraries that PSS shares with the rest of the system. */
enum { SHARED_LIBRARY_BYTES = 32 << 20 };

void whole_run_free(struct whole_run *run)
{
    if (!run)
        return;
    array_free(&run->members);
    array_free(&run->moments);
    array_free(&run->holdings);
    text_set_free(&run->texts);
    free(run);
}

static bool add_up(const struct whole_run *run, struct moment *moment)
{
    moment->bytes[HELD_HEAP] = moment->bytes[HELD_RESIDENT] = 0;
    for (size_t i = 0; i < moment->holding_count; i++) {
        const struct holding *holding = &run->holdings.items[moment->first_holding + i];
        if (holding->member >= run->members.count)
            return false;
        for (int kind = 0; kind < HOLDING_KINDS; kind++)
            if (holding->bytes[kind] < 0 ||
                __builtin_add_overflow(moment->bytes[kind], holding->bytes[kind],
                                       &moment->bytes[kind]))
                return false;
    }
    return true;
}

bool whole_run_settle(struct whole_run *run)
{
    size_t used = 0;
    for (size_t i = 0; i < run->moments.count; i++) {
        struct moment *moment = &run->moments.items[i];
        moment->first_holding = used;
        if (moment->holding_count > run->holdings.count - used || !add_up(run, moment) ||
            moment->time_ns < (i > 0 ? moment[-1].time_ns : 0))
            return false;
        used += moment->holding_count;
    }
    return run->moments.count > 0 && used == run->holdings.count;
}

const struct moment *whole_run_peak(const struct whole_run *run, enum holding_kind kind)
{
    const struct moment *peak = run->moments.items;
    for (size_t i = 1; i < run->moments.count; i++)
        if (holds_more(run->moments.items[i].bytes, peak->bytes, kind))
            peak = &run->moments.items[i];
    return peak;
}

const struct member *whole_run_unseen_spike(const struct whole_run *run)
{
    const struct member *spike = NULL;
    int64_t highest = whole_run_peak(run, HELD_RESIDENT)->bytes[HELD_RESIDENT];
    int64_t margin = whole_run_was_watched(run) ? SHARED_LIBRARY_BYTES : 0;
    for (size_t i = 0; i < run->members.count; i++) {
        if (run->members.items[i].peak_rss_bytes - margin > highest) {
            spike = &run->members.items[i];
            highest = spike->peak_rss_bytes - margin;
        }
    }
    return spike;
}

int64_t whole_run_peak_bytes(const struct whole_run *run, enum holding_kind kind)
{
    const struct member *spike = kind == HELD_RESIDENT ? whole_run_unseen_spike(run) : NULL;
    int64_t bytes = spike ? spike->peak_rss_bytes : whole_run_peak(run, kind)->bytes[kind];
    int64_t floor = kind == HELD_RESIDENT ? run->resident_floor_bytes : run->heap_floor_bytes;
    return bytes > floor ? bytes : floor;
}
