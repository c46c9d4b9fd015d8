#include "common/epochs.h"

#include <fcntl.h>
#include <string.h>

#include "common/arena_gauge.h"
#include "common/populate.h"
#include "common/proc_lines.h"
#include "common/system_call.h"

enum {
    SHORTEST_GAP_NS = 500000,
    /* A short program gets a snapshot for each event, as under Massif. */
    EAGER_EPOCHS_PER_RESOLUTION = 2,
    /* The kernel sizes a new stack at 128 KiB more than it needs, touched or not. */
    UNTOUCHED_STACK_BYTES = 256 << 10,
};

static struct rec_epoch *epochs_of(struct rec_header *header)
{
    return (struct rec_epoch *)((char *)header + header->epochs_offset);
}

static void copy_gauges(struct rec_gauges *to, const struct rec_gauges *from)
{
    for (size_t i = 0; i < sizeof *to / sizeof(uint64_t); i++)
        ((_Atomic uint64_t *)to)[i] = ((const _Atomic uint64_t *)from)[i];
}

/* Returns the epoch that it has closed, or -1. */
static int raise_stamp(struct rec_header *header, bool is_cut)
{
    struct rec_epoch *epochs = epochs_of(header);
    uint64_t stamp = atomic_load(&header->epoch_stamp);
    uint32_t number;
    do {
        number = (uint32_t)(stamp >> REC_EPOCH_SHIFT);
        bool enters_page = ((uintptr_t)&epochs[number + 1] - 1) % 4096 < sizeof *epochs;
        if (number >= header->epoch_capacity ||
            (enters_page && populate_for_writing(&epochs[number], sizeof *epochs) != 0))
            return -1;
        for (uint32_t end = header->cuts_end; is_cut && end <= number;)
            if (atomic_compare_exchange_weak(&header->cuts_end, &end, number + 1))
                break;
    } while (!atomic_compare_exchange_weak(&header->epoch_stamp, &stamp,
                                           stamp + (UINT64_C(1) << REC_EPOCH_SHIFT)));
    return (int)number;
}

static int close_epoch(struct rec_header *header, uint64_t time_ns, uint64_t quiet_since_ns,
                       uint32_t label, bool is_cut)
{
    int closed = raise_stamp(header, is_cut);
    if (closed < 0)
        return -1;
    uint32_t number = (uint32_t)closed;

    uint64_t bytes = header->time_bytes;
    uint64_t gap_ns = time_ns / header->resolution;
    bool eager = number < header->resolution * EAGER_EPOCHS_PER_RESOLUTION;
    header->next_time_bytes = bytes + (eager ? 0 : bytes / header->resolution);
    header->next_time_ns = time_ns + (gap_ns > SHORTEST_GAP_NS ? gap_ns : SHORTEST_GAP_NS);

    struct rec_epoch *epoch = &epochs_of(header)[number];
    epoch->quiet_since_ns = quiet_since_ns;
    epoch->highest_live_bytes = atomic_exchange(&header->highest_live_bytes, 0);
    epoch->label = label;
    copy_gauges(&epoch->gauges, &header->latest);
    atomic_store(&epoch->time_ns, time_ns ? time_ns : 1);
    return (int)number;
}

int epoch_close(struct rec_header *header, uint64_t time_ns, uint64_t quiet_since_ns,
                uint32_t label)
{
    return close_epoch(header, time_ns, quiet_since_ns, label, false);
}

int epoch_cut(struct rec_header *header, uint64_t time_ns)
{
    header->cut_count++;
    return close_epoch(header, time_ns, time_ns, 0, true);
}

int epoch_close_unshown(struct rec_header *header)
{
    return raise_stamp(header, false);
}

enum status_field { VM_SIZE, VM_HWM, RSS_ANON, RSS_FILE, RSS_SHMEM, VM_STACK, STATUS_FIELDS };

static bool parse_status_line(const char *line, void *context)
{
    uint64_t *fields = context;
    static const char *const names[STATUS_FIELDS] = {
        "VmSize:", "VmHWM:", "RssAnon:", "RssFile:", "RssShmem:", "VmStk:"};
    for (int field = 0; field < STATUS_FIELDS; field++) {
        if (strncmp(line, names[field], strlen(names[field])) != 0)
            continue;
        for (; *line; line++)
            if (*line >= '0' && *line <= '9')
                fields[field] = fields[field] * 10 + (uint64_t)(*line - '0') * 1024;
        break;
    }
    return !fields[VM_STACK];
}

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

/* Blocks are filled after they are allocated, and may leave memory as they are freed. So of all the
 * readings near the heap's peak, the highest is the one that goes with it. */
static void keep_gauges_of_peak(struct rec_header *header)
{
    int64_t live = header->live_bytes, seen = header->peak_gauges_live_bytes;
    int64_t high = __atomic_load_n(&header->high_water.high, __ATOMIC_RELAXED);
    high = live > high ? live : high;
    int64_t near = high - high / REC_NEAR_PEAK_FRACTION;
    const struct rec_gauges *old = &header->peak_gauges, *latest = &header->latest;
    if (live < near || (seen >= near && latest->rss_anonymous + latest->rss_file <
                                            old->rss_anonymous + old->rss_file))
        return;
    copy_gauges(&header->peak_gauges, latest);
    header->peak_gauges_live_bytes = high;
}

bool gauges_read_status(struct rec_header *header, const char *status_path)
{
    uint64_t fields[STATUS_FIELDS] = {0};
    proc_read_lines(status_path, parse_status_line, fields);
    if (!fields[VM_SIZE])
        return false;
    struct rec_gauges *latest = &header->latest;
    uint64_t file_backed = fields[RSS_FILE] + fields[RSS_SHMEM];
    latest->rss_anonymous = less(fields[RSS_ANON], header->own_anonymous);
    latest->rss_file = less(file_backed, header->own_file);
    uint64_t own_shared = less(header->own_file, REC_LIBRARY_RESIDENT_BYTES);
    uint64_t shared = less(fields[RSS_SHMEM], header->is_in_memory ? own_shared : 0);
    latest->rss_shared = shared < latest->rss_file ? shared : latest->rss_file;
    uint64_t rss = latest->rss_anonymous + latest->rss_file;
    latest->own_rss = fields[RSS_ANON] + file_backed - rss;
    latest->own_address_space = header->own_address_space;
    latest->address_space = less(fields[VM_SIZE], latest->own_address_space);

    uint64_t highest = less(fields[VM_HWM], latest->own_rss);
    highest = highest > rss ? highest : rss;
    if (highest > header->peak_rss)
        header->peak_rss = highest;
    if (header->has_stacks && fields[VM_STACK] > UNTOUCHED_STACK_BYTES &&
        fields[VM_STACK] > latest->stacks)
        latest->stacks = fields[VM_STACK];
    keep_gauges_of_peak(header);
    return true;
}

bool gauges_read(struct rec_header *header, const char *status_path)
{
    if (!gauges_read_status(header, status_path))
        return false;
    arena_gauge_read(header, status_path);
    return true;
}
