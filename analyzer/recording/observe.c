#include "analyzer/recording/observe.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "analyzer/proc/cgroup.h"
#include "analyzer/proc/process.h"
#include "common/epochs.h"
#include "common/proc_lines.h"

/* A recording's own view of its chunks is read-only. */
struct writable_chunks {
    char *bytes;
    size_t size;
};

static struct rec_range *range_at(void *context, uint32_t id)
{
    const struct writable_chunks *chunks = context;
    uint64_t offset = (uint64_t)id * 8;
    return offset + sizeof(struct rec_range) <= chunks->size
               ? (struct rec_range *)(chunks->bytes + offset)
               : NULL;
}

static void read_pages(struct recording *recording, enum rec_budget budget)
{
    struct stat status;
    if (fstat(recording->file, &status) != 0 ||
        (uint64_t)status.st_size <= recording->chunks_offset)
        return;
    struct writable_chunks chunks = {.size = (size_t)status.st_size - recording->chunks_offset};
    chunks.bytes = mmap(NULL, chunks.size, PROT_READ | PROT_WRITE, MAP_SHARED, recording->file,
                        (off_t)recording->chunks_offset);
    if (chunks.bytes == MAP_FAILED)
        return;
    char *folder = proc_path(recording->header->pid, "");
    residency_read(&(struct residency_source){recording->header, folder, false, range_at, &chunks},
                   budget);
    free(folder);
    munmap(chunks.bytes, chunks.size);
}

static bool parse_available(const char *line, void *bytes)
{
    if (strncmp(line, "MemAvailable:", strlen("MemAvailable:")) != 0)
        return true;
    *(int64_t *)bytes = strtoll(line + strlen("MemAvailable:"), NULL, 10) * 1024;
    return false;
}

/* True if the machine or a cgroup would be full were the process to grow by half. That takes
 * several files to tell, so it is asked again only when RSS has risen by an eighth. */
static bool is_near_limit(struct recording *recording)
{
    enum { SMALLEST_RISE_BYTES = 4 << 20 };
    const struct rec_header *header = recording->header;
    int64_t rss = (int64_t)(header->latest.rss_anonymous + header->latest.rss_file);
    if (rss - recording->limit_seen_at_rss < rss / 8 + SMALLEST_RISE_BYTES)
        return recording->is_near_limit;
    int64_t available = INT64_MAX, room = cgroup_room_bytes(header->pid);
    proc_read_lines("/proc/meminfo", parse_available, &available);
    recording->limit_seen_at_rss = rss;
    recording->is_near_limit = available < rss / 2 || (room != UNMEASURED && room < rss / 2);
    return recording->is_near_limit;
}

bool recording_observe(struct recording *recording, enum residency_moment moment)
{
    struct rec_header *header = recording->header;
    char *path = proc_path(header->pid, "status");
    bool is_there = gauges_read(header, path);
    free(path);
    if (!is_there || !recording->is_writable || recording->plan->options.pages_as_heap ||
        header->epoch_capacity != recording->epoch_capacity)
        return is_there;
    if (moment == RESIDENCY_WATCHING && is_near_limit(recording))
        moment = RESIDENCY_NEAR_LIMIT;
    enum rec_budget budget = residency_due(header, moment);
    if (budget != REC_BUDGETS)
        read_pages(recording, budget);
    return true;
}
