#include "common/run_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/recording_place.h"
#include "common/system_call.h"

enum { FIXED_WORDS = 7 };

char *const *environment_find(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return environment;
    return NULL;
}

const char *environment_value(char *const *environment, const char *name)
{
    char *const *place = environment_find(environment, name);
    return place ? *place + strlen(name) + 1 : NULL;
}

static bool refuse(char *message, const char *what, const char *path, int cause)
{
    snprintf(message, OPTION_MESSAGE_SIZE, "cannot %s '%.300s': %s", what, path,
             strerrordesc_np(cause));
    return false;
}

/* A device or a pipe, or a name for a descriptor, which may well lead to a plain file. */
static bool is_stream(const char *path)
{
    struct stat status;
    if (strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0)
        return true;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool run_plan_names_descriptor(const struct run_plan *plan)
{
    const struct run_options *options = &plan->options;
    const char *names[] = {options->massif_out_file, options->json_out_file, options->log_file};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i] && (strncmp(names[i], "/dev/", 5) == 0 || strncmp(names[i], "/proc/", 6) == 0))
            return true;
    return false;
}

/* Appends to a path of PATH_MAX bytes. */
static bool append(char *path, const char *more, size_t length)
{
    size_t used = strlen(path);
    if (used + length >= PATH_MAX)
        return false;
    *(char *)mempcpy(path + used, more, length) = '\0';
    return true;
}

static bool make_absolute(const struct run_plan *plan, char *path)
{
    size_t prefix = strcmp(plan->start_dir, "/") == 0 ? 0 : strlen(plan->start_dir);
    if (path[0] == '/')
        return true;
    if (prefix + 1 + strlen(path) >= PATH_MAX)
        return false;
    memmove(path + prefix + 1, path, strlen(path) + 1);
    *(char *)mempcpy(path, plan->start_dir, prefix) = '/';
    return true;
}

static bool names_the_process(const char *pattern)
{
    for (; *pattern; pattern++)
        if (pattern[0] == '%' && pattern[1] && *++pattern == 'p')
            return true;
    return false;
}

static bool expand_output(const struct run_plan *plan, const char *pattern, int64_t pid,
                          char *const *environment, char *path, char *message)
{
    path[0] = '\0';
    if (strcmp(pattern, "none") == 0)
        return true;
    if (!run_expand_name(pattern, pid, environment, path, PATH_MAX, message))
        return false;
    char suffix[24] = "";
    bool fits = make_absolute(plan, path);
    if (pid != plan->root_pid && !names_the_process(pattern) && !is_stream(path))
        snprintf(suffix, sizeof suffix, ".%" PRId64, pid);
    return (fits && append(path, suffix, strlen(suffix))) ||
           refuse(message, "write", pattern, ENAMETOOLONG);
}

bool run_plan_outputs(const struct run_plan *plan, int64_t pid, char *const *environment,
                      struct run_outputs *outputs, char message[OPTION_MESSAGE_SIZE])
{
    const char *massif = plan->options.massif_out_file, *json = plan->options.json_out_file;
    if (!expand_output(plan, massif ? massif : "massif.out.%p", pid, environment, outputs->massif,
                       message))
        return false;
    if (json || !massif || !outputs->massif[0] || is_stream(outputs->massif))
        return expand_output(plan, json ? json : "massline.%p.json", pid, environment,
                             outputs->json, message);
    const char *name = strrchr(outputs->massif, '/') + 1;
    int length = snprintf(outputs->json, PATH_MAX, "%.*smassline.%s.json",
                          (int)(name - outputs->massif), outputs->massif, name);
    return length < PATH_MAX || refuse(message, "write", massif, ENAMETOOLONG);
}

/* Leaves the folder of a plain file in `folder`. */
static bool check_output(const char *path, char *folder, char *message)
{
    if (!path[0])
        return true;
    if (is_stream(path))
        return access(path, W_OK) == 0 || refuse(message, "write", path, errno);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return refuse(message, "write", path, errno);
    if (exists && S_ISDIR(status.st_mode))
        return refuse(message, "write", path, EISDIR);
    size_t length = (size_t)(strrchr(path, '/') - path);
    folder[0] = '\0';
    append(folder, path, length ? length : 1);
    struct statfs system;
    if (access(folder, W_OK | X_OK) != 0 || (exists && access(path, W_OK) != 0))
        return refuse(message, "write", path, errno);
    /* These let root pass the check above, and then refuse the file. */
    if (statfs(folder, &system) == 0 &&
        (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC))
        return refuse(message, "write", path, EACCES);
    return true;
}

bool run_plan_check_writable(const struct run_plan *plan, char path[PATH_MAX],
                             char message[OPTION_MESSAGE_SIZE])
{
    static char folder[PATH_MAX];
    return make_absolute(plan, path) ? check_output(path, folder, message)
                                     : refuse(message, "write", path, ENAMETOOLONG);
}

static bool names_full_path(const struct run_options *options)
{
    const char *name = options->json_out_file && strcmp(options->json_out_file, "none") != 0
                           ? options->json_out_file
                           : options->massif_out_file;
    return name && name[0] == '/';
}

/* `output_dir` is empty if no output is a plain file. */
static bool place_recordings(struct run_plan *plan, const char *output_dir, const char *tmpdir,
                             char *message)
{
    char *named_dir = plan->dirs[2], *private_dir = plan->dirs[3];
    const char *named = plan->options.recording_dir;
    bool may_use_output =
        output_dir[0] && !recording_place_avoids(output_dir, plan->start_dir,
                                                 names_full_path(&plan->options), tmpdir);
    const char *default_dir = output_dir;
    if ((!may_use_output || (!named && !recording_place_is_safe(output_dir))) &&
        recording_place_make_private(private_dir, plan->start_dir,
                                     plan->is_attach ? NULL : output_dir, tmpdir))
        default_dir = private_dir;
    const char *chosen = named && named[0] ? named : default_dir[0] ? default_dir : "/tmp";
    named_dir[0] = '\0';
    if (!append(named_dir, chosen, strlen(chosen)) || !make_absolute(plan, named_dir))
        return refuse(message, "record in", chosen, ENAMETOOLONG);
    plan->recording_dir = named_dir;
    plan->output_dir = output_dir[0] ? output_dir : named_dir;
    plan->link_dir = may_use_output ? output_dir : default_dir[0] ? default_dir : named_dir;
    bool is_folder = append(named_dir, "/", 1) && access(named_dir, W_OK | X_OK) == 0;
    named_dir[strlen(named_dir) - 1] = '\0';
    return is_folder || refuse(message, "record in", chosen, errno);
}

static bool choose_folders(struct run_plan *plan, char *const *environment, char *message)
{
    static struct run_outputs outputs;
    char *output_dir = plan->dirs[1];
    output_dir[0] = '\0';
    if (!run_plan_outputs(plan, plan->root_pid, environment, &outputs, message) ||
        !check_output(outputs.massif, output_dir, message) ||
        !check_output(outputs.json, output_dir, message))
        return false;
    if (outputs.json[0] && strcmp(outputs.json, outputs.massif) == 0 && !is_stream(outputs.json)) {
        snprintf(message, OPTION_MESSAGE_SIZE, "the Massif and JSON files are both '%.300s'",
                 outputs.json);
        return false;
    }
    return place_recordings(plan, output_dir, environment_value(environment, "TMPDIR"), message);
}

/* The options follow `skipped` other words. */
static bool take_words(struct run_plan *plan, const char *text, int skipped, char *message)
{
    if (strlen(text) >= sizeof plan->storage) {
        snprintf(message, OPTION_MESSAGE_SIZE, "the options are longer than 64 KiB");
        return false;
    }
    memcpy(plan->storage, text, strlen(text) + 1);
    int count = option_split_words(plan->storage, plan->words, RUN_PLAN_MAX_WORDS, message);
    if (count >= 0 && count < skipped)
        snprintf(message, OPTION_MESSAGE_SIZE, RUN_PLAN_VARIABLE " is damaged");
    if (count < skipped)
        return false;
    plan->option_words = plan->words + skipped;
    plan->options = run_options_defaults;
    return run_options_parse(&plan->options, plan->option_words, message) &&
           run_options_settle(&plan->options, message);
}

bool run_plan_make(struct run_plan *plan, const char *option_text, char *const *environment,
                   char message[OPTION_MESSAGE_SIZE])
{
    if (!take_words(plan, option_text, 0, message) ||
        (plan->is_attach && !run_options_go_together(&plan->options, WAY_ATTACH, message)))
        return false;
    plan->root_pid = system_call(SYS_getpid);
    plan->start_dir = plan->dirs[0];
    long length = system_call(SYS_getcwd, plan->dirs[0], PATH_MAX);
    if (length < 0)
        return refuse(message, "find the folder", ".", (int)-length);
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(plan->id, sizeof plan->id, "%08" PRIx32 "%08" PRIx32, (uint32_t)now.tv_sec,
             (uint32_t)now.tv_nsec * 4 ^ (uint32_t)plan->root_pid);
    return choose_folders(plan, environment, message);
}

/* Returns the new end, or NULL when the word does not fit. */
static char *put_quoted(char *out, const char *limit, const char *word)
{
    if (!out || (size_t)(limit - out) < 4 * strlen(word) + 4)
        return NULL;
    out = stpcpy(out, " '");
    for (; *word; word++)
        out = *word == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, word, 1);
    return stpcpy(out, "'");
}

bool run_plan_format(const struct run_plan *plan, char variable[RUN_PLAN_TEXT_SIZE])
{
    const char *limit = variable + RUN_PLAN_TEXT_SIZE;
    char *out = variable + snprintf(variable, RUN_PLAN_TEXT_SIZE,
                                    RUN_PLAN_VARIABLE "=%s %" PRId64 " %" PRId64, plan->id,
                                    plan->root_pid, plan->launcher_pid);
    out = put_quoted(out, limit, plan->start_dir);
    out = put_quoted(out, limit, plan->output_dir);
    out = put_quoted(out, limit, plan->recording_dir);
    out = put_quoted(out, limit, plan->link_dir);
    for (char **word = plan->option_words; *word; word++)
        out = put_quoted(out, limit, *word);
    return out != NULL;
}

static int64_t parse_pid(const char *digits)
{
    int64_t pid = 0;
    for (; *digits >= '0' && *digits <= '9' && pid < INT32_MAX / 10; digits++)
        pid = pid * 10 + (*digits - '0');
    return pid;
}

bool run_plan_parse(struct run_plan *plan, const char *text, char message[OPTION_MESSAGE_SIZE])
{
    if (!take_words(plan, text, FIXED_WORDS, message))
        return false;
    snprintf(plan->id, sizeof plan->id, "%s", plan->words[0]);
    plan->root_pid = parse_pid(plan->words[1]);
    plan->launcher_pid = parse_pid(plan->words[2]);
    plan->launched_ns = 0;
    plan->is_attach = false;
    plan->start_dir = plan->words[3];
    plan->output_dir = plan->words[4];
    plan->recording_dir = plan->words[5];
    plan->link_dir = plan->words[6];
    return true;
}
