#include "analyzer/proc/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "analyzer/proc/process.h"

static int yama_scope(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int digit = file ? fgetc(file) : '0';
    if (file)
        fclose(file);
    return digit - '0';
}

static void find_tracer(pid_t thread, void *context)
{
    long *found = context, tracer = proc_status_number(thread, "TracerPid");
    if (tracer > 0 && tracer != getpid())
        *found = tracer;
}

bool remote_refusal(pid_t pid, int cause, struct error *error)
{
    if (cause == ENOENT || cause == ESRCH)
        return error_set(error, "there is no process %d", (int)pid);
    if (cause != EPERM && cause != EACCES)
        return error_set(error, "cannot look into process %d: %s", (int)pid, strerror(cause));
    long tracer = 0;
    proc_visit_threads(pid, find_tracer, &tracer);
    if (tracer > 0) {
        char *name = proc_text((pid_t)tracer, "comm");
        error_set(error, "process %d is already being traced, by process %ld", (int)pid, tracer);
        error->hint = strcmp(name, BACKGROUND_TRACER_NAME "\n") == 0
                          ? "that is massline, finishing a read or write that an earlier stop "
                            "interrupted; try again once that call has returned"
                          : "detach that debugger or tracer first";
        free(name);
        return false;
    }
    bool has_yama = yama_scope() > 0;
    error_set(error, "there is no permission to trace process %d%s", (int)pid,
              has_yama ? ", and Yama restricts tracing here" : "");
    error->hint = has_yama ? "run massline as root, or set 'sysctl kernel.yama.ptrace_scope=0'"
                           : "run massline as root, or with CAP_SYS_PTRACE: the process is another "
                             "user's, has changed its user, or is not dumpable";
    return false;
}

bool remote_open(struct remote *remote, pid_t pid, struct error *error)
{
    char *path = proc_path(pid, "mem");
    *remote = (struct remote){pid, proc_living_thread(pid), open(path, O_RDWR | O_CLOEXEC)};
    int cause = errno;
    free(path);
    return remote->memory >= 0 || remote_refusal(pid, cause, error);
}

void remote_close(struct remote *remote)
{
    if (remote->memory >= 0)
        close(remote->memory);
    remote->memory = -1;
}

static bool zero_the_rest(void *into, size_t size, ssize_t count)
{
    size_t done = count > 0 ? (size_t)count : 0;
    memset((char *)into + done, 0, size - done);
    return done == size;
}

bool remote_read(const struct remote *remote, uintptr_t address, void *into, size_t size)
{
    return zero_the_rest(into, size,
                         process_vm_readv(remote->thread, &(struct iovec){into, size}, 1,
                                          &(struct iovec){(void *)address, size}, 1, 0));
}

bool remote_read_protected(const struct remote *remote, uintptr_t address, void *into, size_t size)
{
    return zero_the_rest(into, size, pread(remote->memory, into, size, (off_t)address));
}

uintptr_t remote_word(const struct remote *remote, uintptr_t address)
{
    uintptr_t word;
    remote_read(remote, address, &word, sizeof word);
    return word;
}

bool remote_write(const struct remote *remote, uintptr_t address, const void *bytes, size_t size)
{
    return pwrite(remote->memory, bytes, size, (off_t)address) == (ssize_t)size;
}
