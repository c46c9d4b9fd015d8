#include "common/arena_gauge.h"

#include <stdlib.h>
#include <string.h>

#include "common/bounded_text.h"
#include "common/proc_lines.h"
#include "common/system_call.h"

enum { SMALLEST_GAP_BYTES = 4 << 20, MOVE_FRACTION = 16, IDLE_PER_BUSY = 30 };

struct sum {
    const struct rec_header *header;
    uint64_t resident_bytes;
    uint64_t arena_bytes; /* Of the mapping at hand. */
};

/* The kernel may have joined heaps with each other, and with what lies below them. */
static uint64_t bytes_in_heaps(const struct rec_header *header, uint64_t start, uint64_t end)
{
    uint64_t size = header->arena_size, bytes = 0;
    for (uint64_t at = (start + size - 1) & -size; at < end; at += size) {
        struct heap_bit bit = arena_heap_bit(at, size);
        if (header->heaps[bit.word] & bit.mask)
            bytes += end - at < size ? end - at : size;
    }
    return bytes;
}

static bool add_line(const char *line, void *context)
{
    struct sum *sum = context;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    if (*rest == '-') {
        uint64_t end = strtoull(rest + 1, NULL, 16);
        sum->arena_bytes = strstr(line, " [heap]") ? end - start
                           : strstr(line, " rw-p 00000000 00:00 0")
                               ? bytes_in_heaps(sum->header, start, end)
                               : 0;
    } else if (strncmp(line, "Rss:", strlen("Rss:")) == 0) {
        uint64_t bytes = strtoull(line + strlen("Rss:"), NULL, 10) << 10;
        sum->resident_bytes += bytes < sum->arena_bytes ? bytes : sum->arena_bytes;
    }
    return true;
}

/* smaps takes microseconds for each mapping, so a run must be long to pay for thousands. */
static bool is_too_dear(const struct rec_header *header, uint64_t now_ns)
{
    enum { RUN_NS_PER_RANGE = 1000000, SMALLEST_PAGE_BYTES = 4096 };
    uint64_t ranges = header->mappings.range_count;
    uint64_t since_ns = header->arenas_due_ns ? header->arenas_due_ns : header->start_ns;
    return ranges >= REC_MANY_RANGES &&
           header->mappings.added_bytes >= ranges * SMALLEST_PAGE_BYTES &&
           now_ns - since_ns < ranges * RUN_NS_PER_RANGE;
}

void arena_gauge_read(struct rec_header *header, const char *status_path)
{
    struct rec_gauges *latest = &header->latest;
    int64_t live = header->live_bytes + (header->inherited_bytes > 0 ? header->inherited_bytes : 0);
    int64_t gap = (int64_t)latest->rss_anonymous - live;
    bool matters = header->arena_size && gap >= SMALLEST_GAP_BYTES && gap >= live / 4;
    if (matters && latest->arenas_kept &&
        llabs(gap - (int64_t)header->arenas_read_at_gap) < gap / MOVE_FRACTION)
        return;
    latest->arenas_kept = 0;
    uint64_t start_ns = matters ? monotonic_ns() : 0;
    if (!matters || start_ns < header->arenas_due_ns || is_too_dear(header, start_ns))
        return;

    char path[64];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add_part(&text, status_path, strlen(status_path) - strlen("status"));
    bounded_add(&text, "smaps");
    struct sum sum = {.header = header};
    proc_read_lines(path, add_line, &sum);
    int64_t kept = (int64_t)sum.resident_bytes - (live - header->mapped_block_bytes);
    latest->arenas_kept = kept > 0 ? (uint64_t)kept : 1;
    header->arenas_read_at_gap = (uint64_t)gap;
    header->arenas_due_ns = start_ns + (monotonic_ns() - start_ns) * IDLE_PER_BUSY;
}
