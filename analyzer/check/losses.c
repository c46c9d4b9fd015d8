#include "analyzer/check/losses.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/whole_run/files.h"

enum { MOST_NOTES = 10 };

/* What was lost from one stack, which `key` names alike in a parent and its forked children. */
struct loss {
    uint64_t key;
    int64_t bytes;
};

struct adding {
    struct losses *losses;
    struct checked *checked;
    const struct subject *given;
    const struct option_list *suppressions;
    struct text_set paths; /* Those that have been dealt with. */
    struct id_map own_ids;
    ARRAY(int64_t) own_bytes; /* By those ids: lost by the process that allocated them. */
    ARRAY(struct loss) inherited;
    int64_t worst_bytes;
    size_t note_count;
    bool has_focus; /* --focus has matched in some process. */
};

static uint64_t stack_key(const struct profile *profile, uint32_t stack)
{
    uint64_t key = 0;
    for (; stack; stack = profile->stacks.items[stack].caller)
        key = (key ^ profile->frames.items[profile->stacks.items[stack].frame].offset) *
              UINT64_C(0x9E3779B97F4A7C15);
    return key;
}

/* Returns the bytes of blocks that the process inherited, which are put aside. */
static int64_t sort_losses(struct adding *adding, const struct profile *profile,
                           const struct weights *weights)
{
    uint32_t inherited_thread = profile_inherited_thread(profile);
    int64_t inherited = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (weights->values[i] <= 0)
            continue;
        struct loss loss = {stack_key(profile, site->stack), weights->values[i]};
        if (inherited_thread != NO_ID && site->thread == inherited_thread) {
            array_push(&adding->inherited, loss);
            inherited += loss.bytes;
            continue;
        }
        uint32_t id = id_map_intern(&adding->own_ids, loss.key, (uint32_t)adding->own_bytes.count);
        if (id == adding->own_bytes.count)
            array_push(&adding->own_bytes, 0);
        if (__builtin_add_overflow(adding->own_bytes.items[id], loss.bytes,
                                   &adding->own_bytes.items[id]))
            adding->own_bytes.items[id] = INT64_MAX;
    }
    return inherited;
}

static void add(struct adding *adding, struct figure figure)
{
    adding->losses->figure = figure_sum(adding->losses->figure, figure);
}

static void add_unknown(struct adding *adding, int64_t most, enum cause cause)
{
    struct figure figure = figure_exact(0);
    figure_widen(&figure, 0, most, cause);
    add(adding, figure);
}

/* A block that was lost before a fork is lost in each child too, but counts only once. */
static void add_inherited(struct adding *adding)
{
    for (size_t i = 0; i < adding->inherited.count; i++) {
        struct loss loss = adding->inherited.items[i];
        uint32_t id = id_map_get(&adding->own_ids, loss.key);
        int64_t counted = id == NO_ID ? 0 : adding->own_bytes.items[id];
        if (loss.bytes > counted)
            add(adding, figure_exact(loss.bytes - counted));
    }
}

/* Returns what the process has lost, or UNMEASURED without a verdict. */
static int64_t add_process(struct adding *adding, const struct subject *subject)
{
    struct weights weights;
    struct error ignored; /* The profile's warning gives the cause. */
    adding->has_focus |= !subject->blame->unmatched_focus;
    if (!weights_of_metric(&weights, subject->blame, METRIC_LOST, &ignored)) {
        add(adding, bounds_of_losses(subject->profile, 0));
        return UNMEASURED;
    }
    int64_t all = weights.total, inherited = sort_losses(adding, subject->profile, &weights);
    add(adding, bounds_of_losses(subject->profile, all - inherited));
    weights_free(&weights);
    return all;
}

static void note_other(struct adding *adding, const char *program, int64_t pid, int64_t bytes,
                       const char *path)
{
    if (bytes == 0 || adding->note_count++ >= MOST_NOTES)
        return;
    array_push(&adding->checked->notes,
               xasprintf("%s (pid %" PRId64 "), of the same run, %s%s%s%s", program, pid,
                         bytes == UNMEASURED ? "has no verdict on leaks" : "lost ",
                         bytes == UNMEASURED ? "" : text_bytes(bytes).text,
                         path ? ": see " : ", and its file is missing", path ? path : ""));
}

/* NULL unless the file is the final profile of another process of the run. */
static struct profile *load_other(const struct adding *adding, const char *path)
{
    struct error ignored; /* It counts as missing. */
    struct profile *profile = load_other_of_run(adding->given->profile, path);
    if (profile && profile->ended.how != ENDED_RUNNING &&
        profile_suppress_by_files(profile, adding->suppressions, NULL, &ignored))
        return profile;
    profile_free(profile);
    return NULL;
}

static bool add_file(struct adding *adding, const char *path)
{
    struct subject other = {.profile = load_other(adding, path)};
    if (!other.profile)
        return false;
    other.blame = blame_new(other.profile, adding->given->blame->selectors);
    int64_t bytes = add_process(adding, &other);
    note_other(adding,
               other.profile->command.count ? lbasename(other.profile->command.items[0]) : "?",
               other.profile->pid, bytes, path);
    if (bytes <= adding->worst_bytes || bytes == 0) {
        subject_close(&other);
        return true;
    }
    losses_close(adding->losses);
    other.path = adding->losses->worst_path = xstrdup(path);
    adding->losses->worst = other;
    adding->worst_bytes = bytes;
    return true;
}

/* Without its file, there is only the total that the first process's profile lists. */
static void add_listed(struct adding *adding, const struct other_process *other)
{
    if (other->lost_bytes == UNMEASURED)
        add_unknown(adding, UNBOUNDED, CAUSE_NO_LEAK_VERDICT);
    else if (adding->given->blame->filtered || adding->suppressions->count > 0)
        add_unknown(adding, other->lost_bytes, CAUSE_UNSEEN_PROCESS);
    else
        add(adding, figure_exact(other->lost_bytes));
    note_other(adding, other->program, other->pid, other->lost_bytes, NULL);
}

/* With no launcher, the first process lists only some of the others. The rest lie beside it. */
static void add_unlisted(struct adding *adding)
{
    struct run_files files;
    struct error ignored;
    run_files_open(&files, (char *[]){(char *)adding->given->path, NULL}, true, &ignored);
    for (size_t i = 0; i < files.files.count; i++) {
        const char *path = files.files.items[i].path;
        if (text_set_has(&adding->paths, path))
            continue;
        text_set_add(&adding->paths, path);
        add_file(adding, path);
    }
    run_files_close(&files);
}

static void add_others(struct adding *adding)
{
    const struct profile *first = adding->given->profile;
    text_set_add(&adding->paths, adding->given->path);
    for (size_t i = 0; i < first->others.count; i++) {
        const struct other_process *other = &first->others.items[i];
        char *path = other_process_path(first, adding->given->path, other);
        if (path)
            text_set_add(&adding->paths, path);
        if (!add_file(adding, path))
            add_listed(adding, other);
        free(path);
    }
    struct stat status;
    if (!first->whole_run && stat(adding->given->path, &status) == 0 && S_ISREG(status.st_mode))
        add_unlisted(adding);
    if (adding->note_count > MOST_NOTES)
        array_push(&adding->checked->notes,
                   xasprintf("%zu more processes lost memory, or have no verdict",
                             adding->note_count - MOST_NOTES));
}

bool losses_add_up(struct losses *losses, struct checked *checked, const struct subject *given,
                   const struct option_list *suppressions, struct error *error)
{
    const struct profile *profile = given->profile;
    *losses = (struct losses){.figure = figure_exact(0)};
    if (!profile->inspection && !profile_warning(profile, NO_LEAK_VERDICT)) {
        lacks_inspection(profile, "the metric 'lost'", error);
        return error_name_file(error, given->path);
    }
    struct adding adding = {losses, checked, given, .suppressions = suppressions};
    adding.worst_bytes = add_process(&adding, given);
    if (profile->lists_others)
        add_others(&adding);
    add_inherited(&adding);
    text_set_free(&adding.paths);
    id_map_free(&adding.own_ids);
    array_free(&adding.own_bytes);
    array_free(&adding.inherited);
    return adding.has_focus || blame_check_focus(given->blame, error);
}

void losses_close(struct losses *losses)
{
    subject_close(&losses->worst);
    free(losses->worst_path);
    losses->worst_path = NULL;
}
