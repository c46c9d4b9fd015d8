#include "analyzer/whole_run/members.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "analyzer/base/text_set.h"

int64_t busy_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000000 + used.tv_nsec;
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
    array_push(&members->processes, (struct enrolled){.pid = pid, .member = member});
    return &members->processes.items[members->processes.count - 1];
}

static void rename_process(struct run_members *members, const struct enrolled *process)
{
    char *title = process_title(process->pid, &process->state);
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

/* Only processes that are new since the last look are examined, each once. */
static int64_t enrol_descendants(struct run_members *members)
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
        if (!process_read_state(at->pid, &at->state) || is_known_by_its_recording(members, at))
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
            rename_process(members, process);
            at->pid = 0;
            grew = true;
        }
    }
    array_free(&newcomers);
    return busy_ns() - before_ns;
}

static void release_header(struct enrolled *process)
{
    if (process->header)
        munmap((void *)process->header, REC_HEADER_SIZE);
    process->header = NULL;
}

/* A mapping of the header alone takes no descriptor, and outlasts the file. */
static void enrol_recording(struct run_members *members, const struct recording *recording)
{
    const struct rec_header *header =
        mmap(NULL, REC_HEADER_SIZE, PROT_READ, MAP_SHARED, recording->file, 0);
    if (header == MAP_FAILED)
        return;
    struct enrolled *process = find(members, header->pid);
    bool is_elsewhere =
        !process && header->pid != members->plan->root_pid && !recording_may_be_here(recording);
    if (!process)
        process = enrol(members, header->pid, header->parent_pid);
    if (process->header && process->header->start_ns > header->start_ns) {
        munmap((void *)header, REC_HEADER_SIZE);
        return;
    }
    release_header(process);
    process->header = header;
    process->is_elsewhere = is_elsewhere;
    process->file = is_elsewhere ? fcntl(recording->file, F_DUPFD_CLOEXEC, 0) : -1;
    process->time_bytes = 0;
    const char *program = recording->command.items[0];
    if (!is_elsewhere && process_read_state(process->pid, &process->state) &&
        !process->state.has_ended)
        rename_process(members, process);
    else if (program && (header->inherited_bytes < 0 || !process->state.name[0]))
        tracker_name(members->tracker, process->member, lbasename(program));
}

static int64_t enrol_recordings(struct run_members *members)
{
    int64_t meeting_ns = 0;
    DIR *folder = opendir(members->plan->recording_dir);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!is_recording_name(entry->d_name, members->plan->id))
            continue;
        uint64_t key = id_pair(key_text(&members->keys, 0, entry->d_name),
                               key_number(&members->keys, 0, entry->d_ino));
        if (id_map_get(&members->recordings, key) != NO_ID)
            continue;
        int64_t before_ns = busy_ns();
        struct error ignored; /* It is still being created. */
        char *path = concat(members->plan->recording_dir, "/", entry->d_name, NULL);
        struct recording *recording = recording_open(path, &ignored);
        if (recording) {
            id_map_intern(&members->recordings, key, 0);
            enrol_recording(members, recording);
        }
        meeting_ns += recording ? busy_ns() - before_ns : 0;
        recording_close(recording);
        free(path);
    }
    if (folder)
        closedir(folder);
    return meeting_ns;
}

int64_t members_extend(struct run_members *members)
{
    int64_t meeting_ns = enrol_recordings(members);
    return meeting_ns + enrol_descendants(members);
}

bool members_has_gone(const struct enrolled *process)
{
    if (!process->is_elsewhere)
        return process->state.has_ended || (kill(process->pid, 0) != 0 && errno == ESRCH);
    bool is_locked = flock(process->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(process->file, LOCK_UN);
    return !is_locked || rec_has_ended(process->header);
}

void members_remove(struct run_members *members, size_t index)
{
    if (members->processes.items[index].is_elsewhere)
        close(members->processes.items[index].file);
    release_header(&members->processes.items[index]);
    members->processes.items[index] = members->processes.items[--members->processes.count];
}

void members_free(struct run_members *members)
{
    while (members->processes.count > 0)
        members_remove(members, 0);
    array_free(&members->processes);
    id_map_free(&members->listed);
    id_map_free(&members->recordings);
    key_set_free(&members->keys);
}
