#include "analyzer/launch/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool redirect_to_log(const struct run_plan *plan, int64_t pid, char *const *environment,
                     struct error *error)
{
    char name[PATH_MAX], message[OPTION_MESSAGE_SIZE];
    if (!plan->options.log_file)
        return true;
    if (!run_expand_name(plan->options.log_file, pid, environment, name, sizeof name, message))
        return error_set(error, "%s", message);
    char *path = name[0] == '/' ? xstrdup(name) : concat(plan->start_dir, "/", name, NULL);
    int file = open(
        path, O_WRONLY | O_CREAT | O_CLOEXEC | (pid == plan->root_pid ? O_TRUNC : O_APPEND), 0666);
    bool is_open = file >= 0 && dup2(file, STDERR_FILENO) >= 0;
    if (!is_open)
        error_set(error, "cannot write '%s': %s", path, strerror(errno));
    if (file > STDERR_FILENO)
        close(file);
    free(path);
    return is_open;
}

void redirect_to_log_descriptor(const struct run_options *options)
{
    int wanted = (int)options->log_fd;
    if (wanted == STDERR_FILENO)
        return;
    int file = wanted < 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    /* What the launcher opened for itself closes on exec, and what it was given does not. */
    if (wanted >= 0 && fcntl(wanted, F_GETFD) == 0 &&
        (fcntl(wanted, F_GETFL) & O_ACCMODE) != O_RDONLY)
        file = fcntl(wanted, F_DUPFD_CLOEXEC, 0);
    if (file < 0 || dup2(file, STDERR_FILENO) < 0)
        notice("warning: --log-fd=%d is not open for writing, so messages stay here", wanted);
    if (file >= 0 && file != STDERR_FILENO)
        close(file);
}
