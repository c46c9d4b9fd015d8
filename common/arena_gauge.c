#include "common/arena_gauge.h"

#include <stdlib.h>
#include <string.h>

#include "common/bounded_text.h"
#include "common/proc_lines.h"
#include "common/system_call.h"

enum { SMALLEST_GAP_BYTES = 4 << 20, MOVE_FRACTION = 16, IDLE_PER_BUSY = 30 };

struct sum {
    uint64_t arena_size, resident_bytes;
    uint64_t bytes; /* These three are of the mapping at hand. */
    bool is_break, is_aligned;
};

/* A thread's heaps are aligned to their size, and mapped with MAP_NORESERVE. */
static bool add_line(const char *line, void *context)
{
    struct sum *sum = context;
    char *end;
    uint64_t start = strtoull(line, &end, 16);
    if (*end == '-') {
        sum->is_break = strstr(line, " [heap]") != NULL;
        sum->is_aligned = start % sum->arena_size == 0 && strstr(line, " rw-p 00000000 00:00 0");
    } else if (strncmp(line, "Rss:", strlen("Rss:")) == 0) {
        sum->bytes = strtoull(line + strlen("Rss:"), NULL, 10) << 10;
    } else if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0 &&
               (sum->is_break || (sum->is_aligned && strstr(line, " nr")))) {
        sum->resident_bytes += sum->bytes;
    }
    return true;
}

void arena_gauge_read(struct rec_header *header, const char *status_path)
{
    struct rec_gauges *latest = &header->latest;
    int64_t live = header->level + (header->inherited_bytes > 0 ? header->inherited_bytes : 0);
    int64_t gap = (int64_t)latest->rss_anonymous - live;
    bool matters = header->arena_size && gap >= SMALLEST_GAP_BYTES && gap >= live / 4;
    if (matters && latest->arenas_kept &&
        llabs(gap - (int64_t)header->arenas_read_at_gap) < gap / MOVE_FRACTION)
        return;
    latest->arenas_kept = 0;
    uint64_t start_ns = matters ? monotonic_ns() : 0;
    if (!matters || start_ns < header->arenas_due_ns)
        return;

    char path[64];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add_part(&text, status_path, strlen(status_path) - strlen("status"));
    bounded_add(&text, "smaps");
    struct sum sum = {.arena_size = header->arena_size};
    proc_read_lines(path, add_line, &sum);
    int64_t kept = (int64_t)sum.resident_bytes - (live - header->mapped_block_bytes);
    latest->arenas_kept = kept > 0 ? (uint64_t)kept : 1;
    header->arenas_read_at_gap = (uint64_t)gap;
    header->arenas_due_ns = start_ns + (monotonic_ns() - start_ns) * IDLE_PER_BUSY;
}
