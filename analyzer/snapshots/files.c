#include "analyzer/snapshots/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/formats/files.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/observe.h"
#include "analyzer/recording/read.h"
#include "common/system_call.h"
#include "common/version.h"

#define SECOND_NS UINT64_C(1000000000)

/* Names from large debug files can take minutes, but a writer that works does use the CPU. */
enum { MOST_IDLE_SECONDS = 20, MOST_SECONDS = 600, WAITING_STEP_US = 2000 };

void snapshot_names_release(struct snapshot_names *names)
{
    if (names->claim) {
        temporary_forget(names->claim);
        unlink(names->claim);
    }
    free(names->massif);
    free(names->json);
    free(names->claim);
    *names = (struct snapshot_names){0};
}

struct snapshot_names snapshot_names_claim(const char *folder, pid_t pid, int lowest)
{
    for (int number = lowest;; number++) {
        struct snapshot_names names = {
            number, xasprintf("%smassif.out.%d.%d", folder, (int)pid, number),
            xasprintf("%smassline.%d.%d.json", folder, (int)pid, number),
            xasprintf("%s.massline.snapshot.%d.%d.tmp", folder, (int)pid, number)};
        int claim = temporary_create(AT_FDCWD, names.claim, 0600);
        bool is_claimed_by_another = claim < 0 && errno == EEXIST;
        if (claim >= 0) {
            close(claim);
        } else {
            free(names.claim);
            names.claim = NULL;
        }
        if (!is_claimed_by_another && access(names.massif, F_OK) != 0 &&
            access(names.json, F_OK) != 0)
            return names;
        snapshot_names_release(&names);
    }
}

int snapshot_highest_number(const char *folder, pid_t pid)
{
    char *prefixes[] = {xasprintf("massif.out.%d.", (int)pid), xasprintf("massline.%d.", (int)pid)};
    long highest = 0;
    DIR *listing = opendir(*folder ? folder : ".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
            size_t length = strlen(prefixes[i]);
            long number = strncmp(entry->d_name, prefixes[i], length) == 0
                              ? strtol(entry->d_name + length, NULL, 10)
                              : 0;
            highest = number > highest && number < INT_MAX / 2 ? number : highest;
        }
    }
    if (listing)
        closedir(listing);
    free(prefixes[0]);
    free(prefixes[1]);
    return (int)highest;
}

static void limit_own_memory(int64_t allowed_bytes)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        dprintf(file, "1000");
        close(file);
    }
    struct rlimit limit;
    if (allowed_bytes == UNMEASURED || getrlimit(RLIMIT_DATA, &limit) != 0)
        return;
    rlim_t most = (rlim_t)(proc_status_number(getpid(), "VmData") * 1024 + allowed_bytes);
    limit.rlim_cur = most < limit.rlim_cur ? most : limit.rlim_cur;
    setrlimit(RLIMIT_DATA, &limit);
    prctl(PR_SET_DUMPABLE, 0); /* A library may crash when it is refused memory. */
}

static enum snapshot_result write_files(const struct snapshot_request *request, struct error *error)
{
    struct recording *recording = request->recording;
    recording->header->arenas_due_ns = 0;
    if (recording_process_runs(recording))
        recording_observe(recording, RESIDENCY_LAST_CHANCE);
    struct profile *profile = recording_read(recording, READ_AT_A_CUT, request->symbolizer, error);
    if (!profile)
        return SNAPSHOT_FAILED;
    profile->snapshots.items[profile->snapshots.count - 1].label = request->label;
    profile->is_private = true; /* Load addresses would undo the process's randomization. */
    profile->written_by = MASSLINE_VERSION;
    profile_fit_depth_limit(profile);
    /* The JSON file comes last, so that whoever sees it can count on both. */
    if ((!request->massif || profile_save_massif(profile, request->massif, error)) &&
        (!request->json || profile_save_json(profile, request->json, error)))
        return SNAPSHOT_WRITTEN;
    return errno == ENOSPC || errno == EDQUOT ? SNAPSHOT_DISK_FULL : SNAPSHOT_FAILED;
}

/* The parent's exit handlers, such as the one that removes its claim, are not the child's. */
static void leave_at_once(void)
{
    _exit(EXIT_FAILURE);
}

bool snapshot_writer_start(struct snapshot_writer *writer, const struct snapshot_request *request,
                           struct error *error)
{
    struct snapshot_outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = outcome == MAP_FAILED ? -1 : fork();
    if (pid < 0) {
        error_set(error, "no process could be started to write it: %s", strerror(errno));
        if (outcome != MAP_FAILED)
            munmap(outcome, sizeof *outcome);
        return false;
    }
    if (pid == 0) {
        xatexit(leave_at_once);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC),
             STDERR_FILENO); /* The parent does the talking. */
        limit_own_memory(request->allowed_bytes);
        outcome->result = write_files(request, &outcome->error);
        _exit(EXIT_SUCCESS);
    }
    *writer = (struct snapshot_writer){.pid = pid, .outcome = outcome, .looked_ns = monotonic_ns()};
    return true;
}

/* A long gap between two looks counts as a short one, since the writer may have been frozen along
 * with this process. */
static void kill_if_hung(struct snapshot_writer *writer)
{
    uint64_t now = monotonic_ns(), cpu_ns = writer->cpu_ns;
    uint64_t gap_ns = now - writer->looked_ns < SECOND_NS ? now - writer->looked_ns : SECOND_NS;
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(writer->pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
        cpu_ns = (uint64_t)used.tv_sec * SECOND_NS + (uint64_t)used.tv_nsec;
    writer->idle_ns = cpu_ns == writer->cpu_ns ? writer->idle_ns + gap_ns : 0;
    writer->age_ns += gap_ns;
    writer->cpu_ns = cpu_ns;
    writer->looked_ns = now;
    if (!writer->is_killed && (writer->idle_ns > MOST_IDLE_SECONDS * SECOND_NS ||
                               writer->age_ns > MOST_SECONDS * SECOND_NS)) {
        kill(writer->pid, SIGKILL);
        writer->is_killed = true;
        writer->idle_ns = 0;
    }
}

/* One that is stuck in the kernel, where SIGKILL cannot reach it, is left behind in the end. */
static bool is_over(struct snapshot_writer *writer)
{
    if (waitpid(writer->pid, NULL, WNOHANG) != 0)
        return true;
    kill_if_hung(writer);
    return writer->is_killed && writer->idle_ns > MOST_IDLE_SECONDS * SECOND_NS;
}

bool snapshot_writer_end(struct snapshot_writer *writer, bool waits, const char *folder,
                         struct snapshot_outcome *outcome)
{
    while (!is_over(writer)) {
        if (!waits)
            return false;
        usleep(WAITING_STEP_US);
    }
    *outcome = *writer->outcome;
    if (outcome->result == SNAPSHOT_DIED) {
        outcome->result = writer->is_killed ? SNAPSHOT_HUNG : SNAPSHOT_DIED;
        error_set(&outcome->error, "the process that was writing it %s",
                  writer->is_killed ? "hung" : "died, or ran out of memory");
        output_sweep(*folder ? folder : ".", writer->pid);
    }
    munmap(writer->outcome, sizeof *outcome);
    *writer = (struct snapshot_writer){0};
    return true;
}
