#include "analyzer/launch/handover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/formats/files.h"
#include "analyzer/launch/closing.h"
#include "analyzer/recording/discovery.h"

/* How many processes have files, and the foremost of them. */
struct word {
    uint32_t count;
    int64_t pid;
    struct importance importance;
    struct run_outputs outputs;
};

static_assert(sizeof(struct word) + sizeof(struct sibling) <= REC_HANDOVER_SIZE,
              "the recording has only so much room");

static bool read_word(const struct recording *first, struct word *word)
{
    off_t offset = (off_t)first->header->handover_offset;
    bool is_there = offset && pread(first->file, word, sizeof *word, offset) == sizeof *word;
    word->outputs.massif[PATH_MAX - 1] = word->outputs.json[PATH_MAX - 1] = '\0';
    return is_there && word->count > 0;
}

static void put_path(char place[PATH_MAX], const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !realpath(path, place))
        place[0] = '\0';
}

/* Locked until it is closed; or NULL. */
static struct recording *open_first_recording(const struct run_plan *plan)
{
    struct error ignored; /* The first process has ended. */
    char *path = discovery_path(plan, plan->root_pid);
    struct recording *first = recording_open(path, &ignored);
    free(path);
    off_t offset = first ? (off_t)first->header->handover_offset : 0;
    if (!offset) {
        recording_close(first);
        return NULL;
    }
    fcntl(first->file, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = offset});
    return first;
}

static off_t sibling_offset(const struct recording *first)
{
    return (off_t)(first->header->handover_offset + sizeof(struct word));
}

bool handover_largest_sibling(const struct recording *first, struct sibling *sibling)
{
    if (!first->header->handover_offset ||
        pread(first->file, sibling, sizeof *sibling, sibling_offset(first)) != sizeof *sibling)
        return false;
    sibling->outputs.massif[PATH_MAX - 1] = sibling->outputs.json[PATH_MAX - 1] = '\0';
    sibling->program[NAME_MAX] = sibling->run_id[sizeof sibling->run_id - 1] = '\0';
    return sibling->pid > 0 && sibling->added_bytes >= 0;
}

void handover_leave_sibling(const struct sibling *sibling, const struct run_plan *plan)
{
    struct sibling rival;
    struct recording *first = open_first_recording(plan);
    if (first &&
        (!handover_largest_sibling(first, &rival) || sibling->added_bytes > rival.added_bytes))
        (void)!pwrite(first->file, sibling, sizeof *sibling, sibling_offset(first));
    recording_close(first);
}

void handover_leave(const struct finisher *finisher, const struct run_plan *plan)
{
    struct recording *first = finisher->processes.count > 0 ? open_first_recording(plan) : NULL;
    if (!first)
        return;
    struct word word = {0};
    bool has_rival = read_word(first, &word);
    const struct finished_process *process = closing_foremost(finisher);
    word.count += (uint32_t)finisher->processes.count;
    if (!has_rival || matters_more(process->importance, word.importance)) {
        word.pid = process->pid;
        word.importance = process->importance;
        put_path(word.outputs.massif, process->massif_path);
        put_path(word.outputs.json, process->json_path);
    }
    /* Should this fail, the closing lines are only those of the first process. */
    (void)!pwrite(first->file, &word, sizeof word, (off_t)first->header->handover_offset);
    recording_close(first);
}

void handover_collect(struct finisher *finisher, const struct recording *first)
{
    struct word word = {0};
    if (finisher->processes.count == 0 || !read_word(first, &word))
        return;
    finisher->written_by_others = word.count;
    if (matters_more(closing_foremost(finisher)->importance, word.importance))
        return;
    struct error ignored; /* The program may have removed it. */
    const char *path = word.outputs.json[0] ? word.outputs.json : word.outputs.massif;
    struct profile *profile = path[0] ? profile_load(path, &ignored) : NULL;
    if (!profile)
        return;
    struct finished_process process = closing_summarize(profile, &word.outputs, false);
    process.pid = word.pid;
    process.importance = word.importance;
    array_push(&finisher->processes, process);
    finisher->written_by_others--;
    profile_free(profile);
}
