/* A library for the massline command. As a file is about to be put in its place, it raises the
 * signal in INTERRUPT_WITH; given 0, memory runs out from the first temporary file on. */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int interruption(void)
{
    const char *number = getenv("INTERRUPT_WITH");
    return number ? (int)strtol(number, NULL, 10) : 0;
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    kill(getpid(), interruption());
    return renameat2(from_folder, from, to_folder, to, 0);
}

static bool is_writing;

FILE *fdopen(int descriptor, const char *mode)
{
    FILE *(*next)(int, const char *) = dlsym(RTLD_NEXT, "fdopen");
    FILE *stream = next(descriptor, mode);
    is_writing = interruption() == 0;
    return stream;
}

void *realloc(void *block, size_t size)
{
    void *(*next)(void *, size_t) = dlsym(RTLD_NEXT, "realloc");
    return is_writing ? NULL : next(block, size);
}
