/* Rows become sites: one for each stack and allocating thread, however many rows had a share. */
#include <string.h>

#include "analyzer/recording/reader.h"

struct site_finder {
    uint32_t *first_of_node; /* Plus one. Most nodes have a single site, so this spares the map. */
    size_t node_count;
    struct id_map others;
};

static uint32_t find_site(struct profile *profile, struct site_finder *finder, uint32_t row_node,
                          uint32_t thread)
{
    uint32_t key = row_node & ~REC_ROW_IS_SHARED, node = key % (1 << REC_GRAIN_SHIFT);
    uint32_t grain_bytes = grain_bytes_of(profile, key >> REC_GRAIN_SHIFT);
    uint32_t fresh = (uint32_t)profile->sites.count, id = NO_ID;
    if (node < finder->node_count) {
        uint32_t *first = &finder->first_of_node[node];
        if (!*first)
            *first = fresh + 1;
        id = *first - 1;
    }
    if (id == NO_ID || (id != fresh && (profile->sites.items[id].thread != thread ||
                                        profile->sites.items[id].grain_bytes != grain_bytes)))
        id = id_map_intern(&finder->others, id_pair(key, thread), fresh);
    if (id == fresh)
        array_push(&profile->sites,
                   (struct site){.stack = node, .thread = thread, .grain_bytes = grain_bytes});
    return id;
}

static bool saw_the_peak(const struct reader *reader, uint64_t stamp)
{
    return (stamp & REC_PEAKS_MASK) == (reader->high_water.peaks & REC_PEAKS_MASK);
}

static uint32_t moment_of(uint64_t stamp)
{
    return (uint32_t)(stamp >> REC_EPOCH_SHIFT) + 1;
}

/* True if the row changed after the cut. The log then has its earlier values, unless the row is
 * new. */
static bool is_past_the_cut(const struct reader *reader, uint32_t moment)
{
    return reader->is_cut && moment > reader->last_moment;
}

/* Everything is read in the reverse of the order in which a call writes it. */
static void next_read_comes_later(void)
{
    atomic_thread_fence(memory_order_acquire);
}

static void add_sums(struct reader *reader, const int64_t sums[REC_SUMS])
{
    reader->unmatched_allocations =
        wrapping_sum(reader->unmatched_allocations, sums[REC_ALLOCATIONS]);
    reader->unmatched_frees = wrapping_sum(reader->unmatched_frees, sums[REC_FREES]);
}

static void add_sizes(struct profile *profile, const int64_t *sizes)
{
    for (struct size_bucket *sum = profile->sizes; sum < profile->sizes + SIZE_BUCKETS; sum++) {
        sum->allocations = figure(sum->allocations + figure(*sizes++));
        sum->bytes = figure(sum->bytes + figure(*sizes++));
    }
}

static void read_totals(struct reader *reader, uint32_t id, const struct rec_totals *totals)
{
    struct totals_state state;
    int64_t sizes[REC_MAX_LOG_VALUES];
    for (int sum = 0; sum < REC_SUMS; sum++) {
        state.now[sum] = totals->now[sum];
        next_read_comes_later();
    }
    memcpy(sizes, totals->sizes, sizeof sizes);
    next_read_comes_later();
    uint64_t stamp = atomic_load_explicit(&totals->stamp, memory_order_acquire);
    for (int sum = 0; sum < REC_SUMS; sum++)
        state.at_peak[sum] = saw_the_peak(reader, stamp) ? totals->at_peak[sum] : state.now[sum];
    state.moment = moment_of(stamp);
    struct sampling *sampling = &reader->profile->sampling;
    sampling->samples = figure(sampling->samples + figure((int64_t)totals->samples));
    sampling->allocations = figure(sampling->allocations + figure((int64_t)totals->calls));
    sampling->allocated_bytes =
        figure(sampling->allocated_bytes + figure((int64_t)totals->called_bytes));
    if (!is_past_the_cut(reader, state.moment)) {
        add_sums(reader, state.now);
        add_sizes(reader->profile, sizes);
    }
    id_map_intern(&reader->totals_by_id, id, (uint32_t)reader->totals.count);
    array_push(&reader->totals, state);
}

/* In the order of REC_LOG_COUNTS. */
static void add_counts(struct reader *reader, uint32_t site, const int64_t counts[REC_ROW_COUNTS])
{
    static const enum measure measures[REC_ROW_COUNTS] = {
        MEASURE_ALLOCATIONS, MEASURE_ALLOCATED_BYTES, MEASURE_FREES, MEASURE_TEMPORARY};
    int64_t *sums = reader->profile->sites.items[site].measures;
    for (int i = 0; i < REC_ROW_COUNTS; i++)
        sums[measures[i]] = wrapping_sum(sums[measures[i]], counts[i]);
    int64_t allocations = figure(counts[0]), frees = figure(counts[2]);
    sums[MEASURE_LIVE_BLOCKS] = wrapping_sum(sums[MEASURE_LIVE_BLOCKS], allocations - frees);
    reader->unmatched_allocations = wrapping_sum(reader->unmatched_allocations, -allocations);
    reader->unmatched_frees = wrapping_sum(reader->unmatched_frees, -frees);
}

static void read_row(struct reader *reader, struct site_finder *finder, uint32_t id,
                     const struct rec_row *row)
{
    int64_t bytes = row->bytes, counts[REC_ROW_COUNTS] = {[1] = (int64_t)row->allocated_bytes};
    counts[3] = row->node >= REC_ROW_IS_SHARED ? 0 : row->temporary;
    next_read_comes_later();
    counts[0] = row->allocations;
    counts[2] = row->frees;
    next_read_comes_later();
    uint64_t stamp = atomic_load_explicit(&row->stamp, memory_order_acquire);

    uint32_t thread = rec_stamp_thread(stamp);
    bool is_baseline = thread == REC_THREAD_BASELINE;
    thread = is_baseline ? REC_THREAD_INHERITED : thread % 2 ? REC_THREAD_OTHERS : thread;
    uint32_t site = find_site(reader->profile, finder, row->node, thread);
    reader->rows[id] = (struct row_state){site + 1, is_baseline ? 0 : moment_of(stamp), bytes};
    if (bytes)
        array_push(&reader->held_rows, id);

    int64_t *measures = reader->profile->sites.items[site].measures;
    measures[MEASURE_PEAK_BYTES] = wrapping_sum(
        measures[MEASURE_PEAK_BYTES], saw_the_peak(reader, stamp) ? row->peak_bytes : bytes);
    if (is_baseline) {
        measures[MEASURE_LIVE_BLOCKS] = wrapping_sum(measures[MEASURE_LIVE_BLOCKS], counts[2]);
        reader->inherited_blocks += counts[2];
    } else if (!is_past_the_cut(reader, moment_of(stamp))) {
        add_counts(reader, site, counts);
    }
}

static void read_all_rows(struct reader *reader)
{
    const struct recording *recording = reader->recording;
    struct site_finder finder = {.node_count = recording_id_limit(recording, REC_CHUNK_NODES)};
    finder.first_of_node = xcalloc(finder.node_count, sizeof *finder.first_of_node);
    reader->row_count = recording_id_limit(recording, REC_CHUNK_ROWS);
    reader->rows = xcalloc(reader->row_count, sizeof *reader->rows);
    size_t most_sites = 0;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);)
        most_sites += chunk.kind == REC_CHUNK_ROWS ? chunk.size / sizeof(struct rec_row) : 0;
    array_reserve(&reader->profile->sites, most_sites);

    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        const struct rec_row *rows = (const struct rec_row *)chunk.bytes;
        size_t count = chunk.kind == REC_CHUNK_ROWS ? chunk.size / sizeof *rows : 0;
        for (size_t i = 0; i < count && chunk.first_id + i < reader->row_count; i++)
            read_row(reader, &finder, chunk.first_id + (uint32_t)i, &rows[i]);
    }
    reader->read_site_count = reader->profile->sites.count;
    free(finder.first_of_node);
    id_map_free(&finder.others);
}

void read_rows(struct reader *reader)
{
    const struct recording *recording = reader->recording;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);)
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            if (record->kind == REC_TOTALS)
                read_totals(reader, (uint32_t)((chunk.offset - record->size) / 8),
                            (const struct rec_totals *)record);
    read_all_rows(reader);
}

uint32_t moment_as_read(const struct reader *reader, const struct log_entry *entry)
{
    if (entry->kind == REC_LOG_BYTES || entry->kind == REC_LOG_COUNTS)
        return entry->id < reader->row_count ? reader->rows[entry->id].moment : 0;
    uint32_t index = id_map_get(&reader->totals_by_id, entry->id);
    return index == NO_ID ? 0 : reader->totals.items[index].moment;
}

bool read_counts_at_cut(struct reader *reader)
{
    struct log_cursor cursor = {0};
    for (struct log_entry entry; log_next(reader->recording, &cursor, &entry);) {
        if (entry.kind == REC_LOG_BYTES || entry.from > reader->last_moment ||
            entry.to <= reader->last_moment ||
            !is_past_the_cut(reader, moment_as_read(reader, &entry)))
            continue;
        if (entry.kind == REC_LOG_COUNTS)
            add_counts(reader, reader->rows[entry.id].site - 1, entry.values);
        else if (entry.kind == REC_LOG_SUMS)
            add_sums(reader, entry.values);
        else
            add_sizes(reader->profile, entry.values);
    }
    return reader->unmatched_allocations == 0 && reader->unmatched_frees == 0;
}

void forget_rows(struct reader *reader)
{
    free(reader->rows);
    reader->rows = NULL;
    array_free(&reader->held_rows);
    array_free(&reader->totals);
    id_map_free(&reader->totals_by_id);
    reader->totals_by_id = (struct id_map){0};
    reader->inherited_blocks = reader->unmatched_allocations = reader->unmatched_frees = 0;
}
