#include "analyzer/base/temporary.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
