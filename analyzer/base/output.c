#include "analyzer/base/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_PREFIX ".massline.%d."

static int open_in_place(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
}

static int open_temporary(struct output *output)
{
    static atomic_uint serial;
    int folder_length = (int)(lbasename(output->target) - output->target);
    for (;;) {
        char *name = xasprintf("%.*s" TEMPORARY_PREFIX "%u.tmp", folder_length, output->target,
                               (int)getpid(), atomic_fetch_add(&serial, 1));
        int descriptor = temporary_create(name);
        if (descriptor >= 0) {
            output->temporary = name;
            return descriptor;
        }
        free(name);
        if (errno != EEXIST)
            return -1;
    }
}

static int open_existing(struct output *output, const struct stat *file)
{
    /* /dev/stdout may lead to a regular file, which others are still writing to. */
    for (int standard = STDOUT_FILENO; standard <= STDERR_FILENO; standard++) {
        struct stat stream;
        if (fstat(standard, &stream) == 0 && stream.st_dev == file->st_dev &&
            stream.st_ino == file->st_ino)
            return fcntl(standard, F_DUPFD_CLOEXEC, 0);
    }
    if (!S_ISREG(file->st_mode))
        return open_in_place(output->path);
    if (access(output->path, W_OK) != 0)
        return -1;
    output->target = realpath(output->path, NULL);
    int descriptor = output->target ? open_temporary(output) : -1;
    if (descriptor >= 0)
        fchmod(descriptor, file->st_mode & 0777);
    else if (errno == EACCES || !output->target) /* The file is writable, but not its folder. */
        descriptor = open_in_place(output->path);
    return descriptor;
}

static int open_descriptor(struct output *output)
{
    struct stat file;
    if (stat(output->path, &file) == 0)
        return open_existing(output, &file);
    if (lstat(output->path, &file) == 0) /* A link to a file that is yet to be made. */
        return open_in_place(output->path);
    output->target = xstrdup(output->path);
    return open_temporary(output);
}

static bool fail(struct output *output, struct error *error)
{
    const char *cause = strerror(errno ? errno : EIO);
    if (output->stream == stdout)
        error_set(error, "cannot write to standard output: %s", cause);
    else
        error_set(error, "cannot write '%s': %s", output->path, cause);
    output_discard(output);
    return false;
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = path};
    if (!path || strcmp(path, "-") == 0) {
        output->stream = stdout;
        return true;
    }
    int descriptor = open_descriptor(output);
    if (descriptor < 0)
        return fail(output, error);
    output->stream = fdopen(descriptor, "w");
    if (output->stream)
        return true;
    fail(output, error);
    close(descriptor);
    return false;
}

bool output_close(struct output *output, struct error *error)
{
    bool written = fflush(output->stream) == 0 && !ferror(output->stream);
    if (output->stream == stdout) {
        clearerr(stdout);
        /* A reader such as `head` may leave early. */
        return written || errno == EPIPE || fail(output, error);
    }
    written &= fclose(output->stream) == 0;
    output->stream = NULL;
    if (!written || (output->temporary && rename(output->temporary, output->target) != 0))
        return fail(output, error);
    if (output->temporary)
        temporary_forget(output->temporary);
    free(output->temporary);
    free(output->target);
    return true;
}

void output_discard(struct output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary) {
        unlink(output->temporary);
        temporary_forget(output->temporary);
    }
    free(output->temporary);
    free(output->target);
    *output = (struct output){0};
}

void output_sweep(const char *folder, pid_t writer)
{
    char *pattern = xasprintf(TEMPORARY_PREFIX "*.tmp", (int)writer);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    free(pattern);
}

bool output_spares_input(const char *path, const char *input, struct error *error)
{
    struct stat out;
    struct stat in;
    if (path && stat(path, &out) == 0 && stat(input, &in) == 0 && S_ISREG(in.st_mode) &&
        out.st_dev == in.st_dev && out.st_ino == in.st_ino)
        return error_set(error, "the output would overwrite the profile '%s'", input);
    return true;
}

struct temporary {
    struct temporary *next;
    char path[];
};

/* A handler takes the lock too, so it spins, and whoever holds it has signals blocked. */
static atomic_flag lock = ATOMIC_FLAG_INIT;
static struct temporary *files;

static sigset_t take_lock(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    while (atomic_flag_test_and_set(&lock))
        continue;
    return before;
}

static void release_lock(const sigset_t *before)
{
    atomic_flag_clear(&lock);
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* Keeps the lock, so that no other thread makes a file before the process ends. */
static void remove_all(void)
{
    take_lock();
    for (const struct temporary *file = files; file; file = file->next)
        unlink(file->path);
}

/* The signal is blocked here, and takes its usual course on return. */
static void remove_all_and_die(int number)
{
    remove_all();
    signal(number, SIG_DFL);
    raise(number);
}

static void watch_for_death(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1,
                                SIGUSR2, SIGXCPU, SIGXFSZ, SIGABRT, SIGBUS,  SIGSEGV};
    struct sigaction handler = {.sa_handler = remove_all_and_die}, old;
    sigfillset(&handler.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &handler, NULL);
    xatexit(remove_all);
}

int temporary_create(const char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_death);
    struct temporary *file = xmalloc(sizeof *file + strlen(path) + 1);
    memcpy(file->path, path, strlen(path) + 1);
    sigset_t before = take_lock();
    /* Not mkstemp, whose files ignore the umask. */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
        file->next = files;
        files = file;
    }
    release_lock(&before);
    if (descriptor < 0)
        free(file);
    return descriptor;
}

void temporary_forget(const char *path)
{
    sigset_t before = take_lock();
    struct temporary **link = &files;
    while (*link && strcmp((*link)->path, path) != 0)
        link = &(*link)->next;
    struct temporary *file = *link;
    if (file)
        *link = file->next;
    release_lock(&before);
    free(file);
}
