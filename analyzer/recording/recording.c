#include "analyzer/recording/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "analyzer/proc/mappings.h"
#include "analyzer/proc/process.h"
#include "common/keep_policy.h"
#include "common/recording_place.h"
#include "common/system_call.h"
#include "include/small_heaps.h"

enum { MAX_TEXT_BYTES = 64 << 20, MAX_PAGE_SIZE = 1 << 16 };

#define MAX_CHUNKS_SIZE (UINT64_C(1) << 34)

static bool is_damaged(const struct recording *recording, struct error *error)
{
    return error_set(error, "the recording '%s' is damaged", recording->path);
}

static bool map_head(struct recording *recording, struct error *error)
{
    struct rec_header header;
    struct stat status;
    if (pread(recording->file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.magic, REC_MAGIC, sizeof header.magic) != 0)
        return error_set(error, "'%s' is not a massline recording", recording->path);
    if (header.version != REC_VERSION)
        return error_set(error,
                         "'%s' was recorded by another version of massline, which must finish it",
                         recording->path);
    uint64_t epochs_size = (uint64_t)header.epoch_capacity * sizeof(struct rec_epoch);
    if (fstat(recording->file, &status) != 0 || header.text_bytes > MAX_TEXT_BYTES ||
        header.epoch_capacity > REC_MAX_EPOCHS || header.resolution == 0 ||
        header.epochs_offset != (REC_HEADER_SIZE + header.text_bytes + 4095U) / 4096 * 4096 ||
        header.chunks_offset - header.epochs_offset - epochs_size >
            MAX_PAGE_SIZE + REC_HANDOVER_SIZE + SMALL_HEAPS_SIZE ||
        header.chunks_offset > (uint64_t)status.st_size)
        return is_damaged(recording, error);
    /* A private mapping takes the writes that only a running process would care about. */
    void *head = mmap(NULL, header.chunks_offset, PROT_READ | PROT_WRITE,
                      recording->is_writable ? MAP_SHARED : MAP_PRIVATE, recording->file, 0);
    if (head == MAP_FAILED)
        return error_set(error, "cannot map '%s': %s", recording->path, strerror(errno));
    madvise(head, header.chunks_offset, MADV_RANDOM);
    recording->header = head;
    recording->pid = header.pid;
    recording->epochs = (const struct rec_epoch *)((char *)head + header.epochs_offset);
    recording->epoch_capacity = header.epoch_capacity;
    recording->chunks_offset = header.chunks_offset;
    recording->text_bytes = header.text_bytes;
    recording->text =
        xmemdup((char *)head + REC_HEADER_SIZE, header.text_bytes, header.text_bytes + 1);
    return true;
}

static bool read_texts(struct recording *recording, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE];
    char *text = recording->text, *end = text + recording->text_bytes;
    recording->plan = xmalloc(sizeof *recording->plan);
    if (!run_plan_parse(recording->plan, text, message) || (text += strlen(text) + 1) >= end)
        return is_damaged(recording, error);
    recording->allocator = text;
    while ((text += strlen(text) + 1) < end) {
        if (recording->variables.count < recording->header->variable_count)
            array_push(&recording->variables, text);
        else
            array_push(&recording->command, text);
    }
    array_push(&recording->variables, NULL);
    array_push(&recording->command, NULL);
    return true;
}

/* Root's recording may have been written by a program that had given up root. */
static bool has_altered_plan(const struct recording *recording)
{
    char *copy = xmalloc(XATTR_SIZE_MAX);
    ssize_t size = fgetxattr(recording->file, RECORDING_PLAN_ATTRIBUTE, copy, XATTR_SIZE_MAX);
    const char *command = recording->command.items[0];
    bool is_altered =
        size >= 0 &&
        (size != (command ? command - recording->text : (ssize_t)recording->text_bytes) ||
         memcmp(copy, recording->text, (size_t)size) != 0);
    free(copy);
    return is_altered;
}

/* Its owner could have written anything in it, so it chooses no file to read and no server. */
static void distrust(struct recording *recording)
{
    struct run_options *options = &recording->plan->options;
    options->debug_dirs.count = options->suppressions.count = 0;
    options->debuginfod = false;
    options->massif_out_file = options->json_out_file = options->log_file = NULL;
    /* The values go into the names of files, and must not lead to another folder. */
    char **kept = recording->variables.items;
    for (char **variable = kept; *variable; variable++)
        if (!strchr(*variable, '/') && !strstr(*variable, ".."))
            *kept++ = *variable;
    *kept++ = NULL;
    recording->variables.count = (size_t)(kept - recording->variables.items);
}

/* Merely opening a device can set it going, so the file is looked at first. */
static bool open_file(struct recording *recording, const char *path, struct error *error)
{
    const int flags = O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "'%s' is not a massline recording", path);
    recording->file = open(path, O_RDWR | flags);
    recording->is_writable = recording->file >= 0;
    if (recording->file < 0)
        recording->file = open(path, O_RDONLY | flags);
    if (recording->file < 0 || fstat(recording->file, &status) != 0)
        return error_set(error, "cannot read '%s': %s", path, strerror(errno));
    recording->is_foreign = status.st_uid != geteuid() && status.st_uid != 0;
    return true;
}

struct recording *recording_open(const char *path, struct error *error)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    recording->file = -1;
    recording->path = lrealpath(path);
    if (!open_file(recording, path, error) || !map_head(recording, error) ||
        !read_texts(recording, error)) {
        recording_close(recording);
        return NULL;
    }
    recording->is_foreign |= has_altered_plan(recording);
    if (recording->is_foreign)
        distrust(recording);
    if (recording->header->attached_rss && recording_may_be_here(recording))
        recording->perf_map = perf_map_origin_of(recording->pid);
    return recording;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    if (recording->header)
        munmap(recording->header, recording->chunks_offset);
    if (recording->chunks)
        munmap(recording->chunks, recording->chunks_size);
    if (recording->file >= 0)
        close(recording->file);
    if (recording->perf_map.pid && recording->perf_map.folder >= 0)
        close(recording->perf_map.folder);
    array_free(&recording->variables);
    array_free(&recording->command);
    free(recording->plan);
    free(recording->text);
    free(recording->path);
    free(recording);
}

bool recording_refresh(struct recording *recording, struct error *error)
{
    uint64_t size = recording->header->chunks_end;
    struct stat status;
    if (size <= recording->chunks_size)
        return true;
    if (fstat(recording->file, &status) != 0 || size > MAX_CHUNKS_SIZE ||
        recording->chunks_offset + size > (uint64_t)status.st_size || size % REC_CHUNK_ALIGNMENT)
        return is_damaged(recording, error);
    void *chunks = recording->chunks
                       ? mremap(recording->chunks, recording->chunks_size, size, MREMAP_MAYMOVE)
                       : mmap(NULL, size, PROT_READ, MAP_SHARED, recording->file,
                              (off_t)recording->chunks_offset);
    if (chunks == MAP_FAILED)
        return error_set(error, "cannot map '%s': %s", recording->path, strerror(errno));
    recording->chunks = chunks;
    recording->chunks_size = size;
    return true;
}

bool process_exists(pid_t pid)
{
    char path[64];
    struct stat threads;
    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    if (stat(path, &threads) != 0)
        return false;
    /* A zombie has no executable; nor has a main thread that has ended before the others. */
    snprintf(path, sizeof path, "/proc/%d/exe", (int)pid);
    return access(path, F_OK) == 0 || errno != ENOENT || threads.st_nlink > 3;
}

/* The process holds a shared lock for as long as it maps the file. So do its children. */
bool recording_process_runs(const struct recording *recording)
{
    bool is_locked = flock(recording->file, LOCK_EX | LOCK_NB) != 0;
    flock(recording->file, LOCK_UN);
    return is_locked && process_exists(recording->header->pid);
}

bool recording_has_ended(const struct recording *recording)
{
    const struct rec_header *header = recording->header;
    /* Whoever was attached has been killed, and is not going to finish it. */
    if (header->attached_rss && !process_exists((pid_t)recording->plan->launcher_pid))
        return true;
    /* After exec, the process's next image may yet replace this recording with its own. */
    return rec_has_ended(header) ||
           !(header->exec == REC_EXEC_FOLLOWED ? process_exists(header->pid)
                                               : recording_process_runs(recording));
}

/* `context` points at the name that is sought, which becomes NULL once it is found. */
static void seek_name(const struct proc_mapping *mapping, const char *line, void *context)
{
    (void)line;
    const char **name = context;
    if (*name && mapping && strstr(mapping->name, *name))
        *name = NULL;
}

bool recording_may_be_here(const struct recording *recording)
{
    const char *name = lbasename(recording->path);
    if (!mappings_visit_lines(recording->pid, MAPPINGS_ONLY, seek_name, &name))
        return errno != ENOENT && recording->header->pid != 1;
    return !name;
}

int64_t unix_time_us(uint64_t monotonic_time_ns)
{
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    uint64_t now_ns = monotonic_ns();
    if (monotonic_time_ns > now_ns)
        return UNMEASURED;
    int64_t then_us =
        day.tv_sec * 1000000 + day.tv_nsec / 1000 - (int64_t)((now_ns - monotonic_time_ns) / 1000);
    return then_us >= 0 ? then_us : UNMEASURED;
}

struct importance recording_importance(const struct recording *recording)
{
    const struct rec_header *header = recording->header;
    uint32_t index = header->mappings.fullest - 1;
    uint64_t in_mappings = index < REC_READINGS ? header->mappings.readings[index].own_mapped : 0;
    return importance_of(keep_policy_added_bytes(header), 0,
                         header->counts[REC_FAILED_ALLOCATIONS] > 0, (int64_t)in_mappings);
}

bool recording_is_linked(const struct recording *recording)
{
    struct stat status;
    return fstat(recording->file, &status) == 0 && status.st_nlink > 0;
}

char *recording_heap_path(const struct recording *recording)
{
    return concat(recording->path, ".heap", NULL);
}

void recording_remove(const struct recording *recording)
{
    if (!recording_is_linked(recording))
        return; /* The name may be a later image's by now. */
    char *link = concat(recording->plan->link_dir, "/", lbasename(recording->path), NULL);
    char *target = lrealpath(link);
    if (is_recording_name(lbasename(link), NULL) && strcmp(target, recording->path) == 0)
        unlink(link);
    char *heap = recording_heap_path(recording);
    unlink(heap);
    unlink(recording->path);
    free(heap);
    free(target);
    free(link);
}

bool recording_next_chunk(const struct recording *recording, struct chunk_view *chunk)
{
    for (uint64_t at = chunk->next_chunk; at < recording->chunks_size; at += REC_CHUNK_ALIGNMENT) {
        const struct rec_chunk *found = (const struct rec_chunk *)(recording->chunks + at);
        uint32_t kind = found->kind, size = found->size;
        uint32_t used = atomic_load_explicit(&found->used, memory_order_acquire);
        uint32_t start = sizeof *found;
        if (kind == REC_CHUNK_NONE || size % REC_CHUNK_ALIGNMENT || used < start || used > size ||
            size > recording->chunks_size - at)
            continue;
        *chunk = (struct chunk_view){.kind = kind,
                                     .offset = at + start,
                                     .next_chunk = at + size,
                                     .bytes = (const char *)found + start,
                                     .size = used - start,
                                     .first_id = found->first_id};
        return true;
    }
    return false;
}

size_t recording_id_limit(const struct recording *recording, enum rec_chunk_kind kind)
{
    size_t group = kind == REC_CHUNK_ROWS ? REC_ROW_GROUP : REC_NODE_GROUP, limit = group;
    size_t item_size = kind == REC_CHUNK_ROWS ? sizeof(struct rec_row) : sizeof(uint32_t);
    /* Rounding to groups leaves fewer ids unused than used. */
    size_t most = group + 2 * recording->chunks_size / item_size;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        size_t end = chunk.first_id + (chunk.next_chunk - chunk.offset) / item_size;
        if (chunk.kind == kind && end > limit && end <= most)
            limit = end;
    }
    return (limit + group - 1) / group * group;
}

const struct rec_record *recording_record(const struct recording *recording, uint64_t id)
{
    static const struct {
        uint32_t size;
        bool has_text;
    } layouts[] = {[REC_MODULE] = {sizeof(struct rec_module) + 1, true},
                   [REC_FRAME] = {sizeof(struct rec_frame), false},
                   [REC_TEXT] = {sizeof(struct rec_text) + 1, true},
                   [REC_REGION] = {sizeof(struct rec_text) + 1, true},
                   [REC_LEAK_RULE] = {sizeof(struct rec_text) + 1, true},
                   [REC_SOURCE] = {sizeof(struct rec_source), false},
                   [REC_THREAD] = {sizeof(struct rec_thread), false},
                   [REC_POOL] = {sizeof(struct rec_pool), false},
                   [REC_VISITS] = {sizeof(struct rec_visits), false},
                   [REC_CALLS] = {sizeof(struct rec_calls), false},
                   [REC_TOTALS] = {sizeof(struct rec_totals), false}};
    if (id == 0 || id >= recording->chunks_size / 8)
        return NULL;
    const struct rec_record *record = (const struct rec_record *)(recording->chunks + id * 8);
    if (record->kind < REC_MODULE || record->kind > REC_TOTALS || record->size % 8 ||
        record->size < layouts[record->kind].size || record->size > 2 * PATH_MAX ||
        record->size > recording->chunks_size - id * 8)
        return NULL;
    bool text_ends = ((const char *)record)[record->size - 1] == '\0';
    return text_ends || !layouts[record->kind].has_text ? record : NULL;
}

const struct rec_record *chunk_take_record(const struct recording *recording,
                                           struct chunk_view *chunk)
{
    const struct rec_record *record =
        chunk->size ? recording_record(recording, chunk->offset / 8) : NULL;
    if (!record || record->size > chunk->size)
        return NULL;
    chunk->offset += record->size;
    chunk->bytes += record->size;
    chunk->size -= record->size;
    return record;
}

bool recording_module(const struct recording *recording, uint32_t id, struct module_view *view)
{
    const struct rec_module *module = (const struct rec_module *)recording_record(recording, id);
    if (!module || module->record.kind != REC_MODULE ||
        module->build_id_size > sizeof module->build_id)
        return false;
    for (size_t i = 0; i < module->build_id_size; i++)
        snprintf(view->build_id + 2 * i, 3, "%02x", module->build_id[i]);
    view->is_massline = module->is_massline;
    view->module =
        (struct module){.path = module->path,
                        .build_id = module->build_id_size ? view->build_id : NULL,
                        .bias = module->bias,
                        .size_bytes = module->size_bytes < 0 ? UNMEASURED : module->size_bytes,
                        .mtime_ns = module->mtime_ns < 0 ? UNMEASURED : module->mtime_ns};
    return true;
}
