#include "analyzer/proc/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A thread that has exited shows no executable in /proc. */
static bool has_left(pid_t pid, long thread)
{
    char *path = xasprintf("/proc/%d/task/%ld/exe", (int)pid, thread);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return is_gone;
}

/* Picks the oldest living thread, which is the least likely to exit next. */
static void consider(pid_t thread, void *context)
{
    pid_t *found = context;
    if (!*found && !has_left(thread, thread))
        *found = thread;
}

pid_t proc_living_thread(pid_t pid)
{
    pid_t found = 0;
    if (has_left(pid, pid))
        proc_visit_threads(pid, consider, &found);
    return found ? found : pid;
}

char *proc_path(pid_t pid, const char *name)
{
    return xasprintf("/proc/%d/task/%d/%s", (int)pid, (int)proc_living_thread(pid), name);
}

char *proc_text(pid_t thread, const char *name)
{
    char *path = xasprintf("/proc/%d/task/%d/%s", (int)thread, (int)thread, name), *text = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "re");
    bool is_read = file && getdelim(&text, &size, '\0', file) > 0;
    if (file)
        fclose(file);
    free(path);
    if (is_read)
        return text;
    free(text);
    return xstrdup("");
}

double proc_field(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        const char *colon = at + strlen(key) + strspn(at + strlen(key), " ");
        if ((at == text || at[-1] == '\n') && *colon == ':')
            return strtod(colon + 1, NULL);
    }
    return -1;
}

long proc_status_number(pid_t thread, const char *key)
{
    char *text = proc_text(thread, "status");
    long number = (long)proc_field(text, key);
    free(text);
    return number;
}

void proc_visit_threads(pid_t pid, thread_visitor *visit, void *context)
{
    char *path = xasprintf("/proc/%d/task", (int)pid);
    DIR *threads = opendir(path);
    free(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            visit((pid_t)strtol(entry->d_name, NULL, 10), context);
    if (threads)
        closedir(threads);
}

enum {
    FORKED_WITHOUT_EXEC = 0x40, /* The kernel's PF_FORKNOEXEC. */
    ALL_BLOCKABLE = 0x7ffbfeff, /* The first 31 signals, but for SIGKILL and SIGSTOP. */
    LONGEST_TITLE = 100,
    KIB = 1024,
};

/* The fields of /proc/PID/stat that follow the state, and those of statm. */
enum {
    STAT_PARENT,
    STAT_FLAGS = 5,
    STAT_MINOR_FAULTS,
    STAT_REAPED_MINOR_FAULTS,
    STAT_MAJOR_FAULTS,
    STAT_REAPED_MAJOR_FAULTS,
    STAT_THREADS = 16,
    STAT_START = 18,
    STAT_BLOCKED = 28,
    STAT_EXIT_SIGNAL = 34,
    STAT_PROCESSOR,
    STAT_FIELDS
};
enum { STATM_FILE_PAGES = 2, STATM_FIELDS };

bool kernel_text_read(const char *path, char text[KERNEL_TEXT_SIZE])
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, KERNEL_TEXT_SIZE - 1);
    if (file >= 0)
        close(file);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

int64_t kernel_text_number(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return strtoll(at + strlen(key), NULL, 10);
    return UNMEASURED;
}

static bool read_own_file(pid_t pid, const char *name, char text[KERNEL_TEXT_SIZE])
{
    char *path = proc_path(pid, name);
    bool is_read = kernel_text_read(path, text);
    free(path);
    return is_read;
}

static void read_numbers(char *text, int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        numbers[i] = strtoll(text, &text, 10);
}

static bool read_stat(const char *path, struct process_state *state)
{
    char text[KERNEL_TEXT_SIZE];
    char *name = kernel_text_read(path, text) ? strchr(text, '(') : NULL;
    char *end = name ? strrchr(name, ')') : NULL;
    if (!end || strlen(end) < sizeof ") S")
        return false;
    int64_t fields[STAT_FIELDS];
    read_numbers(end + strlen(") S"), fields, STAT_FIELDS);
    *state = (struct process_state){
        .parent_pid = (pid_t)fields[STAT_PARENT],
        .threads = fields[STAT_THREADS],
        .start_ticks = fields[STAT_START],
        .processor = (int)fields[STAT_PROCESSOR],
        .letter = end[2],
        .faults = fields[STAT_MINOR_FAULTS] + fields[STAT_MAJOR_FAULTS],
        .reaped_faults = fields[STAT_REAPED_MINOR_FAULTS] + fields[STAT_REAPED_MAJOR_FAULTS],
        .is_silent = fields[STAT_EXIT_SIGNAL] == 0 && fields[STAT_BLOCKED] == ALL_BLOCKABLE,
        .has_ended = (end[2] == 'Z' || end[2] == 'X') && fields[STAT_THREADS] <= 1,
        .has_called_exec = !(fields[STAT_FLAGS] & FORKED_WITHOUT_EXEC),
    };
    snprintf(state->name, sizeof state->name, "%.*s", (int)(end - name - 1), name + 1);
    return true;
}

bool process_read_state(pid_t pid, struct process_state *state)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", (int)pid, (int)pid);
    return read_stat(path, state);
}

bool process_read_totals(pid_t pid, struct process_state *state)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    return read_stat(path, state);
}

char proc_state(pid_t thread)
{
    struct process_state state;
    if (!process_read_state(thread, &state))
        return 'X';
    return state.letter;
}

/* setproctitle overwrites the arguments, and prctl sets a name of 15 bytes. */
char *process_title(pid_t pid, const struct process_state *state)
{
    char first[KERNEL_TEXT_SIZE];
    if (!read_own_file(pid, "cmdline", first))
        return NULL;
    size_t length = strlen(first);
    while (length > 0 && first[length - 1] == ' ')
        first[--length] = '\0';
    if (strchr(first, ' ') && access(first, F_OK) != 0)
        return xstrndup(first, LONGEST_TITLE);
    const char *program = lbasename(first);
    bool is_its_name = strncmp(program, state->name, sizeof state->name - 1) == 0;
    return xstrndup(is_its_name ? program : state->name, LONGEST_TITLE);
}

/* A child of fork starts without most of its parent's pages of files, so the two differ in these.
 * kcmp would tell for sure, but sandboxes refuse it, or kill its caller. */
static bool borrows_parents_memory(pid_t pid, const struct process_state *state)
{
    char own[KERNEL_TEXT_SIZE], parents[KERNEL_TEXT_SIZE];
    int64_t a[STATM_FIELDS], b[STATM_FIELDS];
    if (state->has_called_exec || !read_own_file(pid, "statm", own) ||
        !read_own_file(state->parent_pid, "statm", parents))
        return false;
    read_numbers(own, a, STATM_FIELDS);
    read_numbers(parents, b, STATM_FIELDS);
    return a[STATM_FILE_PAGES] == b[STATM_FILE_PAGES];
}

pid_t proc_vfork_child(pid_t thread)
{
    if (proc_state(thread) != 'D')
        return 0;
    char *children = proc_text(thread, "children"), *end;
    pid_t newest = 0;
    for (char *at = children; *at; at = end + (*end != '\0')) {
        long child = strtol(at, &end, 10);
        newest = child > 0 ? (pid_t)child : newest;
    }
    free(children);
    struct process_state state;
    return newest && process_read_state(newest, &state) && borrows_parents_memory(newest, &state)
               ? newest
               : 0;
}

static double share(int64_t part, int64_t whole)
{
    return part >= 0 && whole > part ? (double)part / (double)whole : 1;
}

bool process_read_pss(pid_t pid, const struct process_state *state, struct shared_memory *memory)
{
    char text[KERNEL_TEXT_SIZE];
    *memory = (struct shared_memory){0};
    if (borrows_parents_memory(pid, state))
        return true;
    if (!read_own_file(pid, "smaps_rollup", text)) {
        /* Another user's, or not dumpable. Its anonymous RSS is public, and the nearest there is.
         */
        int64_t anonymous =
            read_own_file(pid, "status", text) ? kernel_text_number(text, "RssAnon:") : UNMEASURED;
        *memory = (struct shared_memory){anonymous > 0 ? anonymous * KIB : 0, 1, 0, 0};
        return anonymous != UNMEASURED;
    }
    int64_t all = kernel_text_number(text, "Pss:"), part = kernel_text_number(text, "Pss_Anon:");
    int64_t anonymous = kernel_text_number(text, "Anonymous:");
    *memory = (struct shared_memory){
        .bytes = all > 0 ? all * KIB : 0,
        .anonymous_share = share(part, anonymous),
        .file_share = share(all - part, kernel_text_number(text, "Rss:") - anonymous),
        .private_bytes = all > 0 ? (kernel_text_number(text, "Private_Clean:") +
                                    kernel_text_number(text, "Private_Dirty:")) *
                                       KIB
                                 : 0,
    };
    return true;
}
