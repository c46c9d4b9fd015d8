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

enum { PUBLIC_MODE = 0666, PRIVATE_MODE = 0600 };

static int open_temporary(struct output *output, mode_t mode)
{
    static atomic_uint serial;
    for (;;) {
        char *name =
            xasprintf(TEMPORARY_PREFIX "%u.tmp", (int)getpid(), atomic_fetch_add(&serial, 1));
        int descriptor = temporary_create(output->place.folder, name, mode);
        if (descriptor >= 0) {
            output->temporary = name;
            return descriptor;
        }
        free(name);
        if (errno != EEXIST)
            return -1;
    }
}

static int replace_file(struct output *output, mode_t mode)
{
    const struct safe_path *place = &output->place;
    if (faccessat(place->folder, place->name, W_OK, 0) != 0)
        return -1;
    int descriptor = open_temporary(output, mode);
    if (descriptor < 0 && errno == EACCES) /* The file is writable, but not its folder. */
        descriptor = safe_path_open(place, O_TRUNC, mode);
    if (descriptor >= 0)
        fchmod(descriptor, place->status.st_mode & (mode == PRIVATE_MODE ? mode : 0777));
    return descriptor;
}

/* /dev/stdout may lead to a regular file, which others are still writing to. -1 for any other. */
static int standard_stream_at(const char *path)
{
    struct stat file, stream;
    for (int standard = STDOUT_FILENO; standard <= STDERR_FILENO; standard++)
        if (stat(path, &file) == 0 && fstat(standard, &stream) == 0 &&
            stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
            return standard;
    return -1;
}

static int open_descriptor(struct output *output, mode_t mode)
{
    int standard = standard_stream_at(output->path);
    if (standard >= 0)
        return fcntl(standard, F_DUPFD_CLOEXEC, 0);
    if (!safe_path_resolve(&output->place, output->path))
        return -1;
    if (output->place.kind == SAFE_PATH_STREAM)
        return safe_path_open(&output->place, O_TRUNC, mode);
    /* Renaming replaces a planted link, and leaves alone what that leads to. */
    return output->place.kind == SAFE_PATH_FILE ? replace_file(output, mode)
                                                : open_temporary(output, mode);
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

static bool open_with_mode(struct output *output, const char *path, mode_t mode,
                           struct error *error)
{
    *output = (struct output){.path = path};
    if (!path || strcmp(path, "-") == 0) {
        output->stream = stdout;
        return true;
    }
    int descriptor = open_descriptor(output, mode);
    if (descriptor < 0)
        return fail(output, error);
    output->stream = fdopen(descriptor, "w");
    if (output->stream)
        return true;
    fail(output, error);
    close(descriptor);
    return false;
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    return open_with_mode(output, path, PUBLIC_MODE, error);
}

bool output_open_private(struct output *output, const char *path, struct error *error)
{
    return open_with_mode(output, path, PRIVATE_MODE, error);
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
    int folder = output->place.folder;
    if (!written ||
        (output->temporary && renameat(folder, output->temporary, folder, output->place.name) != 0))
        return fail(output, error);
    if (output->temporary)
        temporary_forget(output->temporary);
    free(output->temporary);
    safe_path_release(&output->place);
    return true;
}

void output_discard(struct output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary) {
        unlinkat(output->place.folder, output->temporary, 0);
        temporary_forget(output->temporary);
    }
    free(output->temporary);
    safe_path_release(&output->place);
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
    int folder;
    char path[];
};

/* A signal handler takes this lock too. So it is a spin lock, and is held only with signals
 * blocked. */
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
        unlinkat(file->folder, file->path, 0);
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

int temporary_create(int folder, const char *path, mode_t mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_death);
    struct temporary *file = xmalloc(sizeof *file + strlen(path) + 1);
    file->folder = folder;
    memcpy(file->path, path, strlen(path) + 1);
    sigset_t before = take_lock();
    /* Not mkstemp, whose files ignore the umask. */
    int descriptor = openat(folder, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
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
