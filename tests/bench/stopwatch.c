/* Preloaded under every tool alike, to tell the target's time and memory from the tool's.
 * In the process named STOPWATCH_PROGRAM it holds the pipe STOPWATCH_PIPE open until the kernel has
 * torn that process down, and on the way out writes its /proc/self/status there. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int pipe_descriptor = -1;

__attribute__((constructor)) static void start(void)
{
    const char *program = getenv("STOPWATCH_PROGRAM");
    const char *path = getenv("STOPWATCH_PIPE");
    if (program && path && !strcmp(program, program_invocation_name))
        pipe_descriptor = open(path, O_WRONLY | O_CLOEXEC);
}

__attribute__((destructor)) static void stop(void)
{
    if (pipe_descriptor < 0)
        return;
    char status[4096];
    ssize_t length = read(open("/proc/self/status", O_RDONLY), status, sizeof status);
    if (length < 0 || write(pipe_descriptor, status, (size_t)length) != length)
        abort();
}
