#include "analyzer/whole_run/members.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analyzer/proc/mappings.h"
#include "analyzer/recording/discovery.h"
#include "common/keep_policy.h"
#include "common/populate.h"
#include "common/system_call.h"

int64_t busy_ns(void)
{
    return (int64_t)processor_time_ns();
}

static struct enrolled *find(const struct run_members *members, pid_t pid)
{
    for (size_t i = members->processes.count; i-- > 0;)
        if (members->processes.items[i].pid == pid && !members->processes.items[i].is_elsewhere)
            return &members->processes.items[i];
    return NULL;
}

static struct enrolled *enrol(struct run_members *members, pid_t pid, pid_t parent_pid)
{
    uint32_t member = tracker_add_member(members->tracker, pid, parent_pid);
    array_push(&members->processes,
               (struct enrolled){.pid = pid,
                                 .parent_pid = parent_pid,
                                 .member = member,
                                 .file = -1,
                                 .reading = {.member = member, .own_bytes = UNMEASURED}});
    return &members->processes.items[members->processes.count - 1];
}

void members_read_title(struct run_members *members, const struct enrolled *process)
{
    char *title = process_title(process->pid, &process->state);
    bool is_unnamed = strcmp(tracker_member(members->tracker, process->member)->name, "?") == 0;
    if (title || is_unnamed)
        tracker_name(members->tracker, process->member, title ? title : process->state.name);
    free(title);
}

struct newcomer {
    pid_t pid;
    struct process_state state;
};

/* A zombie has no mappings, so its recording was taken to be of another namespace. */
static bool is_known_by_its_recording(const struct run_members *members,
                                      const struct newcomer *newcomer)
{
    for (size_t i = 0; newcomer->state.has_ended && i < members->processes.count; i++)
        if (members->processes.items[i].pid == newcomer->pid)
            return true;
    return false;
}

/* Only processes that are new since the last look are examined, each once. The library runs the
 * command, as for the leak check, through a silent child: that and its descendants stay out. */
static void enrol_descendants(struct run_members *members)
{
    ARRAY(struct newcomer) newcomers = {0};
    struct id_map listed = {0};
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct newcomer newcomer = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        id_map_intern(&listed, (uint64_t)newcomer.pid, 0);
        if (newcomer.pid > 0 && newcomer.pid >= members->lowest_pid &&
            id_map_get(&members->listed, (uint64_t)newcomer.pid) == NO_ID &&
            !find(members, newcomer.pid))
            array_push(&newcomers, newcomer);
    }
    if (folder)
        closedir(folder);
    id_map_free(&members->listed);
    members->listed = listed;
    members->lowest_pid = 0;
    int64_t before_ns = busy_ns();
    for (struct newcomer *at = newcomers.items; at < newcomers.items + newcomers.count; at++)
        if (!process_read_state(at->pid, &at->state) || at->state.is_silent ||
            is_known_by_its_recording(members, at))
            at->pid = 0;
    /* Ids wrap around, so a child may be listed before its parent. */
    for (bool grew = true; grew;) {
        grew = false;
        for (struct newcomer *at = newcomers.items; at < newcomers.items + newcomers.count; at++) {
            if (!at->pid ||
                (at->pid != members->plan->root_pid && !find(members, at->state.parent_pid)))
                continue;
            struct enrolled *process = enrol(members, at->pid, at->state.parent_pid);
            process->state = at->state;
            members_read_title(members, process);
            at->pid = 0;
            grew = true;
        }
    }
    array_free(&newcomers);
    members->meeting_ns += busy_ns() - before_ns;
}

/* Only the launcher's sampler may change what it reads. */
static bool is_launchers(const struct run_members *members)
{
    return members->plan->launched_ns != 0;
}

static void leave_image(const struct run_members *members, struct enrolled *process)
{
    int64_t peak = process->header ? keep_policy_added_bytes(process->header) : 0;
    if (process->header)
        munmap(process->header, process->mapped_bytes);
    if (process->slot && process->slot->start_ns == process->start_ns) {
        peak = process->slot->peak_bytes;
        if (is_launchers(members))
            small_heap_release(process->slot);
    }
    process->earlier_peak_bytes = larger(process->earlier_peak_bytes, sane_bytes(peak));
    process->header = NULL;
    process->slot = NULL;
}

/* False if the process has gone on to a later image already. */
static bool enter_image(const struct run_members *members, struct enrolled *process,
                        uint64_t start_ns)
{
    if (process->start_ns > start_ns)
        return false;
    if (process->start_ns == start_ns && !process->header)
        process->slot = NULL; /* It has got a file, and empties its slot itself. */
    leave_image(members, process);
    if (process->start_ns != start_ns)
        process->previous_heap = (struct heap_point){0};
    process->start_ns = start_ns;
    return true;
}

static void *map_part(const struct recording *recording, size_t size, uint64_t offset)
{
    int protection = PROT_READ | (recording->is_writable ? PROT_WRITE : 0);
    void *start = mmap(NULL, size, protection, MAP_SHARED, recording->file, (off_t)offset);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_RANDOM);
    return start;
}

static void add_table(struct run_members *members, const struct recording *recording)
{
    uint64_t offset =
        small_heaps_offset(recording->header->handover_offset, recording->chunks_offset);
    struct small_heaps *table =
        offset && offset < recording->chunks_offset && recording->is_writable
            ? map_part(recording, sizeof *table, offset)
            : NULL;
    if (table && populate_for_writing(table, sizeof table->used) == 0)
        array_push(&members->tables, table);
    else if (table)
        munmap(table, sizeof *table);
}

/* A mapping takes no descriptor, and outlasts the file. */
static void enrol_recording(struct run_members *members, const struct recording *recording)
{
    size_t size = recording->chunks_offset;
    struct rec_header *header =
        is_launchers(members) && recording->is_writable ? map_part(recording, size, 0) : NULL;
    if (!header)
        header = map_part(recording, size = REC_HEADER_SIZE, 0);
    if (!header)
        return;
    if (header->pid == members->plan->root_pid)
        add_table(members, recording);
    struct enrolled *process = find(members, header->pid);
    bool is_elsewhere =
        !process && header->pid != members->plan->root_pid && !recording_may_be_here(recording);
    if (!process)
        process = enrol(members, header->pid, header->parent_pid);
    if (!enter_image(members, process, header->start_ns)) {
        process->earlier_peak_bytes =
            larger(process->earlier_peak_bytes, sane_bytes(keep_policy_added_bytes(header)));
        munmap(header, size);
        return;
    }
    process->header = header;
    process->mapped_bytes = size;
    process->is_elsewhere = is_elsewhere;
    process->file = is_elsewhere ? fcntl(recording->file, F_DUPFD_CLOEXEC, 0) : -1;
    const char *program = recording->command.items[0];
    if (!is_elsewhere && process_read_state(process->pid, &process->state) &&
        !process->state.has_ended)
        members_read_title(members, process);
    else if (program && (header->inherited_bytes < 0 || !process->state.name[0]))
        tracker_name(members->tracker, process->member, lbasename(program));
}

void members_meet(struct run_members *members, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    char *key = xasprintf("%ju %s", (uintmax_t)status.st_ino, lbasename(path));
    if (!text_set_has(&members->recordings, key)) {
        int64_t before_ns = busy_ns();
        struct error ignored; /* It is still being created. */
        struct recording *recording = recording_open(path, &ignored);
        if (recording) {
            text_set_add(&members->recordings, key);
            enrol_recording(members, recording);
            members->meeting_ns += busy_ns() - before_ns;
        }
        recording_close(recording);
    }
    free(key);
}

static void meet(const char *path, void *context)
{
    members_meet(context, path);
}

static void seek_library(const struct proc_mapping *mapping, const char *line, void *context)
{
    (void)line;
    *(bool *)context |= mapping && strstr(mapping->name, "libmassline");
}

/* An orphan is no descendant any more, and an id from another namespace names a stranger here. */
static struct enrolled *owner_of(struct run_members *members, const struct small_heap *slot)
{
    pid_t pid = slot->pid;
    for (size_t i = members->processes.count; i-- > 0;) {
        struct enrolled *process = &members->processes.items[i];
        if (process->pid == pid && (!process->is_elsewhere || process->start_ns == slot->start_ns))
            return process;
    }
    bool is_here = false;
    mappings_visit_lines(pid, MAPPINGS_ONLY, seek_library, &is_here);
    struct enrolled *process = enrol(members, pid, slot->parent_pid);
    process->is_elsewhere = !is_here || !process_read_state(pid, &process->state);
    if (process->is_elsewhere)
        tracker_name(members->tracker, process->member, "(a brief process)");
    else
        members_read_title(members, process);
    return process;
}

static void enrol_slots(struct run_members *members, struct small_heaps *table, struct id_map *met)
{
    for (uint32_t i = 0; i < table->used && i < SMALL_HEAP_SLOTS; i++) {
        struct small_heap *slot = &table->slots[i];
        uint64_t start_ns = slot->start_ns, key = start_ns * SMALL_HEAP_SLOTS + i;
        if (!start_ns || slot->pid <= 0)
            continue;
        id_map_intern(met, key, 0);
        if (id_map_get(&members->slots, key) != NO_ID)
            continue;
        struct enrolled *process = owner_of(members, slot);
        if (process->header && process->start_ns == start_ns)
            continue;
        if (enter_image(members, process, start_ns)) {
            process->slot = slot;
        } else {
            process->earlier_peak_bytes =
                larger(process->earlier_peak_bytes, sane_bytes(slot->peak_bytes));
            if (is_launchers(members))
                small_heap_release(slot);
        }
    }
}

void members_extend(struct run_members *members)
{
    discovery_visit_run(members->plan, meet, members);
    enrol_descendants(members);
    struct id_map met = {0};
    for (size_t i = 0; i < members->tables.count; i++)
        enrol_slots(members, members->tables.items[i], &met);
    id_map_free(&members->slots);
    members->slots = met;
}

int64_t members_unshown_bytes(const struct run_members *members)
{
    bool all_are_shown = members->tables.count > 0;
    for (size_t i = 0; i < members->tables.count; i++)
        all_are_shown &= !members->tables.items[i]->has_overflowed;
    return SMALL_HEAP_STEP_BYTES + (all_are_shown ? SMALL_HEAP_STEP_BYTES : KEEP_POLICY_BYTES);
}

bool members_has_gone(const struct enrolled *process)
{
    if (!process->is_elsewhere)
        return process->state.has_ended || (kill(process->pid, 0) != 0 && errno == ESRCH);
    if (!process->header)
        return true;
    bool is_locked = flock(process->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(process->file, LOCK_UN);
    return !is_locked || rec_has_ended(process->header);
}

void members_remove(struct run_members *members, size_t index)
{
    if (members->processes.items[index].file >= 0)
        close(members->processes.items[index].file);
    leave_image(members, &members->processes.items[index]);
    members->processes.items[index] = members->processes.items[--members->processes.count];
}

void members_free(struct run_members *members)
{
    while (members->processes.count > 0)
        members_remove(members, 0);
    for (size_t i = 0; i < members->tables.count; i++)
        munmap(members->tables.items[i], sizeof(struct small_heaps));
    array_free(&members->tables);
    array_free(&members->processes);
    id_map_free(&members->listed);
    id_map_free(&members->slots);
    text_set_free(&members->recordings);
}
