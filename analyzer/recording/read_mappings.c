/* Mappings become sites of their own, and the fullest reading is divided among all sites. */
#include <math.h>
#include <string.h>

#include "analyzer/model/estimates.h"
#include "analyzer/recording/reader.h"
#include "common/elf_inspect.h"

enum { MAX_TRIES = 5 };

/* NULL unless a whole item lies there. */
static const void *item_at(const struct recording *recording, uint32_t id, size_t size)
{
    uint64_t offset = (uint64_t)id * 8;
    return id && offset + size <= recording->chunks_size ? recording->chunks + offset : NULL;
}

/* NO_ID unless the origin is that of one of the program's mappings. */
static uint32_t mapping_site(struct profile *profile, struct id_map *sites, union rec_origin origin)
{
    static const enum site_kind kinds[] = {[REC_RANGE_PRIVATE] = SITE_PRIVATE_MAPPING,
                                           [REC_RANGE_SHARED] = SITE_SHARED_MAPPING,
                                           [REC_RANGE_FILE] = SITE_FILE_MAPPING};
    if (origin.kind < REC_RANGE_PRIVATE || origin.kind > REC_RANGE_FILE)
        return NO_ID;
    uint32_t site = id_map_intern(sites, origin.bits, (uint32_t)profile->sites.count);
    if (site == profile->sites.count)
        array_push(&profile->sites, (struct site){.stack = origin.node,
                                                  .thread = origin.thread,
                                                  .kind = kinds[origin.kind]});
    return site;
}

/* For now, a change's `snapshot` is its moment, and the newest comes first. */
static void read_changes(struct reader *reader, struct id_map *sites, uint32_t id)
{
    struct profile *profile = reader->profile;
    for (const struct rec_mapped_change *change;
         (change = item_at(reader->recording, id, sizeof *change));
         id = change->older < id ? change->older : 0) {
        uint32_t site = change->epoch < reader->last_moment
                            ? mapping_site(profile, sites, change->origin)
                            : NO_ID;
        if (site != NO_ID)
            array_push(&profile->mapped.changes,
                       (struct mapped_change){change->epoch + 1, site, change->bytes});
    }
}

struct reading {
    struct rec_reading figures;
    ARRAY(struct rec_share) shares;
};

/* While the process runs, a fuller reading may displace this one as it is copied. */
static bool copy_reading(struct recording *recording, struct reading *copy)
{
    const struct rec_mappings *mappings = &recording->header->mappings;
    struct error ignored; /* The next refresh reports it. */
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        uint32_t index = mappings->fullest - 1, id = mappings->newest_range;
        if (index >= REC_READINGS || !recording_refresh(recording, &ignored))
            return false;
        copy->figures = mappings->readings[index];
        copy->shares.count = 0;
        for (const struct rec_range *range; (range = item_at(recording, id, sizeof *range));
             id = range->older < id ? range->older : 0)
            if (range->shares[index].origin.bits)
                array_push(&copy->shares, range->shares[index]);
        if (mappings->fullest - 1 == index &&
            mappings->readings[index].epoch == copy->figures.epoch)
            return true;
    }
    return false;
}

struct division {
    struct profile *profile;
    uint32_t moment, heap_sites;
    /* By site of the heap: its live bytes, and then those of them whose pages were not read. */
    int64_t *unread;
    ARRAY(struct site_residency) rows;
    struct id_map row_of_site;
    int64_t resident, swapped; /* In all rows so far. */
    int64_t untouched;
};

static void add_span(const struct span *span, void *context)
{
    struct division *division = context;
    if (span->site != NO_ID && span->from <= division->moment && division->moment < span->to)
        division->unread[span->site] = wrapping_sum(division->unread[span->site], span->values[0]);
}

/* Adds to a sum as much of the value as keeps it a figure, and returns that much. */
static int64_t add_figure(int64_t *sum, int64_t value)
{
    int64_t before = *sum;
    return (*sum = figure(before + figure(value))) - before;
}

/* The rows never come to more than RSS, even if the program moved during the reading. */
static void add_row(struct division *division, struct site_residency added)
{
    int64_t room = division->profile->residency->rss_bytes - division->resident;
    added.resident_bytes = added.resident_bytes < room ? added.resident_bytes : room;
    if (added.resident_bytes <= 0 && added.untouched_bytes <= 0 && added.swapped_bytes <= 0)
        return;
    uint32_t id = id_map_intern(&division->row_of_site, added.site, (uint32_t)division->rows.count);
    if (id == division->rows.count)
        array_push(&division->rows, (struct site_residency){.site = added.site});
    struct site_residency *row = &division->rows.items[id];
    row->resident_bytes += add_figure(&division->resident, added.resident_bytes);
    row->untouched_bytes += add_figure(&division->untouched, added.untouched_bytes);
    row->swapped_bytes += add_figure(&division->swapped, added.swapped_bytes);
}

static struct site_residency row_of_share(const struct rec_share *share, uint32_t site)
{
    int64_t resident = figure((int64_t)share->resident), swapped = figure((int64_t)share->swapped);
    return (struct site_residency){
        site, resident, figure(figure((int64_t)share->writable) - resident - swapped), swapped};
}

static uint64_t key_of_block(const struct profile *profile, union rec_origin origin)
{
    uint32_t grain = origin.node >> REC_GRAIN_SHIFT;
    return id_pair(origin.node % (1 << REC_GRAIN_SHIFT), origin.thread) ^
           (uint64_t)grain_bytes_of(profile, grain) * 0x9E3779B97F4A7C15U;
}

static uint64_t key_of_site(const struct site *site)
{
    return id_pair(site->stack, site->thread) ^ (uint64_t)site->grain_bytes * 0x9E3779B97F4A7C15U;
}

/* A sample stands for other blocks too, which are taken to be as little used as it is. */
static void add_block(struct division *division, const struct rec_share *share, uint32_t site)
{
    struct site_residency row = row_of_share(share, site);
    int64_t size = figure((int64_t)share->size), *unread = &division->unread[site];
    int64_t interval = division->profile->sampling.interval_bytes;
    if (share->origin.node >> REC_GRAIN_SHIFT && interval > 0 && size > 0)
        row.untouched_bytes = (int64_t)fmin(
            (double)row.untouched_bytes / -expm1(-(double)size / (double)interval), 0x1p60);
    int64_t known = row.resident_bytes + row.swapped_bytes + row.untouched_bytes;
    *unread = figure(*unread - known);
    add_row(division, row);
}

static void add_shares(struct division *division, const struct reading *reading,
                       struct id_map *mapping_sites)
{
    struct profile *profile = division->profile;
    struct id_map blocks = {0};
    for (size_t i = 0; i < reading->shares.count; i++)
        if (reading->shares.items[i].origin.kind == REC_RANGE_BLOCK)
            id_map_intern(&blocks, key_of_block(profile, reading->shares.items[i].origin),
                          (uint32_t)blocks.count);
    uint32_t *block_sites = xcalloc(blocks.count, sizeof *block_sites); /* Plus one. */
    for (uint32_t site = 0; blocks.count && site < division->heap_sites; site++) {
        uint32_t id = id_map_get(&blocks, key_of_site(&profile->sites.items[site]));
        if (id != NO_ID)
            block_sites[id] = site + 1;
    }
    for (size_t i = 0; i < reading->shares.count; i++) {
        const struct rec_share *share = &reading->shares.items[i];
        bool is_block = share->origin.kind == REC_RANGE_BLOCK;
        uint32_t site =
            is_block ? block_sites[id_map_get(&blocks, key_of_block(profile, share->origin))] - 1
                     : mapping_site(profile, mapping_sites, share->origin);
        if (site != NO_ID && is_block)
            add_block(division, share, site);
        else if (site != NO_ID)
            add_row(division, row_of_share(share, site));
    }
    free(block_sites);
    id_map_free(&blocks);
}

/* A block no larger than a page shares its pages with its neighbours and the allocator's headers.
 * So it is the rest of larger ones that may have been left untouched. */
static double bytes_on_own_pages(const struct division *division, uint32_t site)
{
    enum { PAGE_BYTES = 4096 };
    double size = site_bytes_per_block(&division->profile->sites.items[site]);
    return (double)division->unread[site] * fmax(0, 1 - PAGE_BYTES / size);
}

/* Small blocks are taken to be resident, as far as there is `room`. What is over must have been
 * swapped out or never touched, unless it is a pool's piece, which counts where it was carved. */
static void add_small_blocks(struct division *division, int64_t room, bool has_pools)
{
    double total = 0, on_own_pages = 0;
    for (uint32_t site = 0; site < division->heap_sites; site++) {
        total += (double)division->unread[site];
        on_own_pages += bytes_on_own_pages(division, site);
    }
    double absent = fmax(0, total - (double)room);
    double swap =
        fmin(absent, (double)figure(division->profile->residency->swap_bytes - division->swapped));
    double untouched = has_pools ? 0 : fmin(absent - swap, on_own_pages);
    double untouched_part = untouched / fmax(1, on_own_pages), rest = fmax(1, total - untouched);
    for (uint32_t site = 0; site < division->heap_sites; site++) {
        int64_t bytes = division->unread[site];
        double others = (double)bytes - bytes_on_own_pages(division, site) * untouched_part;
        int64_t resident = (int64_t)(others * fmin(1, (double)room / rest));
        int64_t swapped = (int64_t)(others * swap / rest);
        add_row(division, (struct site_residency){
                              site, resident, has_pools ? 0 : bytes - resident - swapped, swapped});
    }
}

static bool has_pools(const struct recording *recording)
{
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);)
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            if (record->kind == REC_POOL)
                return true;
    return false;
}

/* Its site follows once the stacks have been read; see read_mapping_notes. */
static void keep_part(struct reader *reader, enum site_kind kind, int64_t bytes, int64_t *left)
{
    reader->resident_parts[kind] = bytes < *left ? bytes : *left;
    *left -= reader->resident_parts[kind];
}

static void divide_reading(struct reader *reader, const struct reading *reading,
                           struct id_map *mapping_sites)
{
    struct profile *profile = reader->profile;
    const struct rec_reading *figures = &reading->figures;
    struct residency *residency = profile->residency = xcalloc(1, sizeof *residency);
    residency->time_ns = figure((int64_t)figures->time_ns);
    residency->rss_bytes = figure((int64_t)figures->rss);
    residency->swap_bytes = figure((int64_t)figures->swap);
    if (profile->mapped.peak_bytes != UNMEASURED)
        profile->mapped.resident_bytes = figure((int64_t)figures->own_mapped);
    for (int budget = 0; budget < REC_BUDGETS; budget++)
        add_figure(&residency->cost_ns,
                   (int64_t)reader->recording->header->mappings.spent_ns[budget]);
    residency->own_cost_ns = figure((int64_t)reader->recording->header->mappings.owners_ns);

    struct division division = {
        .profile = profile,
        .moment = figures->epoch < reader->last_moment ? figures->epoch + 1 : reader->last_moment,
        .heap_sites = profile_heap_sites(profile),
        .unread = xcalloc(profile->sites.count, sizeof(int64_t))};
    spans_visit(reader, add_span, &division);
    for (uint32_t site = 0; site < division.heap_sites; site++)
        division.unread[site] = add_figure(&residency->heap_bytes, division.unread[site]);
    add_shares(&division, reading, mapping_sites);

    int64_t parts[REC_PARTS], unexplained = residency->rss_bytes - division.resident;
    for (int part = 0; part < REC_PARTS; part++)
        unexplained = figure(unexplained - (parts[part] = figure((int64_t)figures->parts[part])));
    /* All of glibc's memory is found, but for the blocks that it mapped and no sample took. */
    bool is_all_found = reader->recording->header->arena_size && !profile_is_sampled(profile);
    int64_t before = division.resident;
    add_small_blocks(&division, parts[REC_PART_ALLOCATOR] + (is_all_found ? 0 : unexplained),
                     has_pools(reader->recording));

    /* massline's own share is an estimate, so the last of these may have to give way. */
    int64_t left = residency->rss_bytes - division.resident;
    keep_part(reader, SITE_OTHER_SHARED, parts[REC_PART_SHARED], &left);
    keep_part(reader, SITE_STACKS, parts[REC_PART_STACKS], &left);
    keep_part(reader, SITE_ALLOCATOR,
              figure(parts[REC_PART_ALLOCATOR] - (division.resident - before)), &left);
    keep_part(reader, SITE_STATIC_DATA, parts[REC_PART_STATIC], &left);
    keep_part(reader, SITE_CODE_AND_FILES, parts[REC_PART_FILES], &left);
    keep_part(reader, SITE_UNEXPLAINED, left, &left);

    residency->sites.items = division.rows.items;
    residency->sites.count = division.rows.count;
    residency->sites.capacity = division.rows.capacity;
    id_map_free(&division.row_of_site);
    free(division.unread);
}

bool read_mappings(struct reader *reader, struct error *error)
{
    struct recording *recording = reader->recording;
    const struct rec_mappings *mappings = &recording->header->mappings;
    struct id_map sites = {0};
    uint32_t newest_change = mappings->newest_change;
    if (!recording_refresh(recording, error))
        return false;
    read_changes(reader, &sites, newest_change);
    if (mappings->are_followed)
        reader->profile->mapped.peak_bytes = figure((int64_t)mappings->peak_bytes);

    struct reading reading = {0};
    if (copy_reading(recording, &reading))
        divide_reading(reader, &reading, &sites);
    array_free(&reading.shares);
    id_map_free(&sites);
    return recording_refresh(recording, error);
}

static uint32_t add_stack(struct profile *profile, uint32_t caller, uint32_t frame)
{
    array_push(&profile->stacks, (struct stack){caller, frame});
    return (uint32_t)profile->stacks.count - 1;
}

enum { SMALLEST_GO_HEAP_BYTES = 1 << 20 };

/* Go may map its heap by the bare instruction. Even its stripped programs keep this section. */
static bool has_go_code(const struct profile *profile)
{
    bool is_found = false;
    for (size_t i = 0; !is_found && i < profile->modules.count; i++) {
        const char *path = profile->modules.items[i].path;
        struct elf_image image;
        struct stat status;
        uint64_t size;
        if (!path || !elf_image_open(&image, path, &status))
            continue;
        is_found = elf_image_section(&image, ".go.buildinfo", &size) != NULL;
        elf_image_close(&image);
    }
    return is_found;
}

/* Blocks that were not counted cannot be told from free space. */
static const char *note_of_part(const struct reader *reader, enum site_kind kind)
{
    const struct rec_header *header = reader->recording->header;
    const struct run_options *options = &reader->recording->plan->options;
    if (header->attached_rss && kind == SITE_UNEXPLAINED)
        return header->mappings.are_followed
                   ? "[mappings and blocks from before the attach]"
                   : "[unexplained: mappings, and blocks from before the attach]";
    if (header->attached_rss && kind == SITE_ALLOCATOR)
        return "[blocks from before the attach, and the allocator's free space]";
    bool skips_blocks =
        header->used_ignore_fns || header->counts[REC_PAUSES] || options->start_paused;
    if (kind == SITE_ALLOCATOR && skips_blocks)
        return "[blocks that were not counted, and the allocator's free space]";
    if (kind == SITE_UNEXPLAINED && skips_blocks)
        return "[unexplained, and large blocks that were not counted]";
    if (kind == SITE_UNEXPLAINED && reader->resident_parts[kind] >= SMALLEST_GO_HEAP_BYTES &&
        has_go_code(reader->profile))
        return "[unexplained, and Go's own heap]";
    return site_kind_notes[kind];
}

void read_mapping_notes(struct reader *reader)
{
    struct profile *profile = reader->profile;
    uint32_t notes[SITE_KINDS] = {0}; /* Plus one. */
    for (size_t i = profile_heap_sites(profile); i < profile->sites.count; i++) {
        struct site *site = &profile->sites.items[i];
        if (!notes[site->kind])
            notes[site->kind] = profile_add_note_frame(profile, site_kind_notes[site->kind]) + 1;
        site->stack = add_stack(profile, site->stack, notes[site->kind] - 1);
    }
    for (enum site_kind kind = SITE_ALLOCATOR; kind < SITE_KINDS; kind++) {
        if (!reader->resident_parts[kind])
            continue;
        uint32_t stack =
            add_stack(profile, 0, profile_add_note_frame(profile, note_of_part(reader, kind)));
        array_push(&profile->residency->sites,
                   (struct site_residency){(uint32_t)profile->sites.count,
                                           .resident_bytes = reader->resident_parts[kind]});
        array_push(&profile->sites, (struct site){.stack = stack, .thread = NO_ID, .kind = kind});
    }
}

void read_mapped_history(struct reader *reader, const uint32_t *snapshot_of_moment)
{
    struct profile *profile = reader->profile;
    if (profile->mapped.peak_bytes == UNMEASURED) {
        profile->mapped.changes.count = 0;
        return;
    }
    __typeof__(profile->mapped.changes) logged = profile->mapped.changes;
    memset(&profile->mapped.changes, 0, sizeof profile->mapped.changes);
    struct level {
        int64_t summed, shown;
    } *levels = xcalloc(profile->sites.count, sizeof *levels);
    int64_t total = 0;
    size_t rest = logged.count;
    for (uint32_t snapshot = 0; snapshot < profile->snapshots.count; snapshot++) {
        size_t end = rest;
        for (; rest > 0 && snapshot_of_moment[logged.items[rest - 1].snapshot] <= snapshot;
             rest--) {
            struct level *level = &levels[logged.items[rest - 1].site];
            level->summed = wrapping_sum(level->summed, logged.items[rest - 1].bytes);
        }
        for (size_t i = rest; i < end; i++) {
            struct level *level = &levels[logged.items[i].site];
            total -= level->shown;
            int64_t bytes = add_figure(&total, level->summed);
            if (bytes != level->shown)
                array_push(
                    &profile->mapped.changes,
                    (struct mapped_change){snapshot, logged.items[i].site, bytes - level->shown});
            level->shown = bytes;
        }
        profile->snapshots.items[snapshot].gauges[GAUGE_MAPPED] = total;
    }
    free(levels);
    array_free(&logged);
}
