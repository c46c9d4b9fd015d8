/* loser BYTES [kill | forks | PROGRAM...]: loses BYTES, and then dies, forks twice, or runs
 * PROGRAM. */
#include <signal.h>
#include <sys/wait.h>

#include "scenario.h"

ALLOCATOR(lose)

NOINLINE static void lose_and_forget(size_t size)
{
    lose(size);
}

NOINLINE static void wipe_stack(void)
{
    char room[64 << 10];
    keep(memset(room, 0, sizeof room));
    keep(NULL);
}

int main(int count, char **words)
{
    const char *then = count > 2 ? words[2] : "";
    /* This child is killed at once, before it would have got a file for its age or size. */
    if (strcmp(then, "kill") == 0 && fork() > 0)
        return wait(NULL) < 0;
    lose_and_forget(strtoul(words[1], NULL, 10));
    wipe_stack();
    if (strcmp(then, "kill") == 0)
        raise(SIGKILL);
    for (int i = 0; i < 2 && strcmp(then, "forks") == 0; i++)
        if (fork() == 0)
            exit(0);
    if (strchr(then, '/') && fork() == 0)
        execv(then, words + 2);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
