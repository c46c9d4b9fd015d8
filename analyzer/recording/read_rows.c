/* Rows become sites: one for each stack and allocating thread, however many writers had a share. */
#include "analyzer/model/alloc_fns.h"
#include "analyzer/recording/reader.h"

struct site_finder {
    uint32_t *first_of_node; /* Plus one. Most nodes have a single site, so this spares the map. */
    size_t node_count;
    struct id_map others;
};

static uint32_t find_site(struct profile *profile, struct site_finder *finder, uint32_t node,
                          uint32_t thread)
{
    uint32_t fresh = (uint32_t)profile->sites.count, id;
    node = node < finder->node_count ? node : 0;
    uint32_t *first = &finder->first_of_node[node];
    if (!*first)
        *first = fresh + 1;
    id = *first - 1;
    if (id != fresh && profile->sites.items[id].thread != thread)
        id = id_map_intern(&finder->others, id_pair(node, thread), fresh);
    if (id == fresh)
        array_push(&profile->sites, (struct site){.stack = node, .thread = thread});
    return id;
}

static bool saw_the_peak(const struct reader *reader, uint64_t stamp)
{
    return (stamp & REC_HIGH_MASK) == ((uint64_t)reader->high & REC_HIGH_MASK);
}

/* A writer changes the stamp before the values, so they are read the other way round. */
static uint64_t stamp_after_values(const _Atomic uint64_t *stamp)
{
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(stamp, memory_order_acquire);
}

static void read_tally(struct reader *reader, uint32_t id, const struct rec_tally *tally)
{
    struct tally_state state = {.id = id, .row = tally->row};
    for (int sum = 0; sum < REC_SUMS; sum++)
        state.now[sum] = tally->now[sum];
    uint64_t stamp = stamp_after_values(&tally->stamp);
    for (int sum = 0; sum < REC_SUMS; sum++)
        state.at_peak[sum] = saw_the_peak(reader, stamp) ? tally->at_peak[sum] : state.now[sum];
    array_push(&reader->tallies, state);
    /* Only what was inherited can be there with no time having passed. */
    bool is_baseline = stamp == 0 && state.now[REC_TIME] == 0;
    reader->rows[id] =
        (struct row_state){.owner = (uint32_t)reader->tallies.count,
                           .moment = is_baseline ? 0 : (uint32_t)(stamp >> REC_EPOCH_SHIFT) + 1};
}

static void read_row(struct reader *reader, struct site_finder *finder, uint32_t id,
                     const struct rec_row *row)
{
    int64_t bytes = row->bytes;
    uint64_t stamp = stamp_after_values(&row->stamp);
    bool is_baseline = row->writer == REC_WRITER_BASELINE;
    uint32_t site = find_site(reader->profile, finder, row->node, row->thread);
    reader->rows[id] = (struct row_state){
        site + 1, is_baseline ? 0 : (uint32_t)(stamp >> REC_EPOCH_SHIFT) + 1, bytes};
    if (bytes)
        array_push(&reader->held_rows, id);

    const int64_t shares[MEASURE_COUNT] = {
        [MEASURE_PEAK_BYTES] = saw_the_peak(reader, stamp) ? row->peak_bytes : bytes,
        [MEASURE_LIVE_BLOCKS] = (int64_t)(row->allocations - row->frees),
        [MEASURE_ALLOCATIONS] = is_baseline ? 0 : (int64_t)row->allocations,
        [MEASURE_ALLOCATED_BYTES] = (int64_t)row->allocated_bytes,
        [MEASURE_FREES] = (int64_t)row->frees,
        [MEASURE_TEMPORARY] = (int64_t)row->temporary,
    };
    int64_t *measures = reader->profile->sites.items[site].measures;
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        measures[measure] = wrapping_sum(measures[measure], shares[measure]);
}

void read_rows(struct reader *reader)
{
    const struct recording *recording = reader->recording;
    reader->row_count = recording->chunks_size / sizeof(struct rec_row);
    reader->rows = xcalloc(reader->row_count, sizeof *reader->rows);
    /* A running process may add nodes while its rows are read. */
    struct site_finder finder = {.node_count =
                                     recording->chunks_size / sizeof(struct rec_node) +
                                     (reader->is_running ? 1 << 24 : REC_NODES_PER_CHUNK)};
    finder.first_of_node = xcalloc(finder.node_count, sizeof *finder.first_of_node);
    size_t most_sites = 0;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);)
        most_sites += chunk.kind == REC_CHUNK_ROWS ? chunk.size / sizeof(struct rec_row) : 0;
    array_reserve(&reader->profile->sites, most_sites);

    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        const struct rec_row *rows = (const struct rec_row *)chunk.bytes;
        uint32_t first_id = (uint32_t)(chunk.offset / sizeof *rows);
        for (uint32_t i = 0; chunk.kind == REC_CHUNK_ROWS && i < chunk.size / sizeof *rows; i++) {
            if (rows[i].node == REC_TALLY_MARK)
                read_tally(reader, first_id + i, (const struct rec_tally *)&rows[i]);
            else
                read_row(reader, &finder, first_id + i, &rows[i]);
        }
    }
    reader->read_site_count = reader->profile->sites.count;
    free(finder.first_of_node);
    id_map_free(&finder.others);
}

void drop_ignored_sites(struct reader *reader)
{
    struct profile *profile = reader->profile;
    if (profile->settings.ignore_fns.count == 0)
        return;
    bool *is_ignored = profile_ignored_sites(profile);
    reader->site_ids = xcalloc(profile->sites.count, sizeof *reader->site_ids);
    uint32_t kept = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        reader->site_ids[i] = is_ignored[i] ? NO_ID : kept;
        if (!is_ignored[i])
            profile->sites.items[kept++] = profile->sites.items[i];
    }
    profile->sites.count = kept;
    free(is_ignored);
}
