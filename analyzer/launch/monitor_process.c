#include "analyzer/launch/monitor_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/launch/monitor.h"
#include "analyzer/recording/discovery.h"
#include "common/system_call.h"

static void keep(const struct run_plan *plan, int socket)
{
    finishing_prepare_process();
    struct monitor *monitor = monitor_new(plan, KEEPING_LAUNCHED);
    struct pollfd news = {.fd = socket, .events = POLLIN};
    while (ppoll(&news, 1, &(struct timespec){.tv_nsec = (long)monitor_tick(monitor)}, NULL) <= 0)
        continue;
    int wait_status;
    /* Once the launcher has been killed, each process writes its own files. */
    if (read(socket, &wait_status, sizeof wait_status) != sizeof wait_status)
        _exit(EXIT_SUCCESS);
    struct finisher finisher = {0};
    if (!monitor_finish(monitor, wait_status, &finisher))
        notice("warning: the first process has no profile: it did not load libmassline.so, or "
               "could not create a recording");
    finisher_tell(&finisher, plan->options.quiet);
    if (plan->options.leak_check && finisher_fails_leak_check(&finisher))
        send(socket, "!", 1, MSG_NOSIGNAL);
    finisher_free(&finisher);
}

bool monitor_process_start(struct monitor_process *process, const struct run_plan *plan)
{
    int sockets[2];
    *process = (struct monitor_process){.pid = -1, .socket = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return false;
    process->pid = fork();
    process->socket = sockets[process->pid == 0];
    close(sockets[process->pid != 0]);
    if (process->pid == 0)
        keep(plan, process->socket);
    return process->pid == 0;
}

struct last_word {
    const struct run_plan *plan;
    int wait_status;
};

static void leave_for_recovery(const char *path, void *context)
{
    const struct last_word *word = context;
    struct error ignored;
    struct recording *recording = recording_open(path, &ignored);
    if (recording && recording->header->pid == word->plan->root_pid)
        monitor_note_ending(word->plan, recording->header, word->wait_status, monotonic_ns());
    recording_close(recording);
}

bool monitor_process_end(struct monitor_process *process, const struct run_plan *plan,
                         int wait_status)
{
    int status = -1;
    send(process->socket, &wait_status, sizeof wait_status, MSG_NOSIGNAL);
    if (process->pid > 0)
        waitpid(process->pid, &status, 0);
    process->fails_leak_check =
        plan->options.leak_check &&
        (status != 0 || recv(process->socket, &(char){0}, 1, MSG_DONTWAIT) == 1);
    close(process->socket);
    if (status != 0)
        output_sweep(plan->output_dir, process->pid);
    return status == 0;
}

void monitor_process_give_up(const struct run_plan *plan, int wait_status)
{
    char *folder = text_shell_word(plan->recording_dir), name[RECORDING_NAME_SIZE];
    notice("the files could not be written; to get them, run: massline recover %s/%s", folder,
           recording_name(name, plan->id, RECORDING_OF_ANY_PROCESS, 0));
    free(folder);
    discovery_visit_run(plan, leave_for_recovery, &(struct last_word){plan, wait_status});
}
