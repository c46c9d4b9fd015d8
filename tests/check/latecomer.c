/* Memory that only one step of a run has.
 *   latecomer spike SIGNAL   writes 64 MiB with no call to the allocator, and dies at once
 *   latecomer reap SIGNAL    has a child do that
 *   latecomer reserve        asks for 200 MiB in one call, and writes nothing
 *   latecomer churn          holds 2 MiB, makes 5,000 calls, and writes 64 MiB
 *   latecomer exec           holds 80 MiB, and runs true
 *   latecomer fork-exec      has a child do that
 *   latecomer threaded-child has a thread of a child hold 900,000 bytes */
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scenario.h"

static char pages[64 << 20];

static void write_pages(void)
{
    keep(memset(pages, 1, sizeof pages));
}

static bool is_reaper(void)
{
    return fork() > 0 && wait(NULL) > 0;
}

static void *hold_a_little(void *unused)
{
    keep(malloc(900000));
    return unused;
}

int main(int count, char **words)
{
    const char *mode = words[1];
    if (strcmp(mode, "reserve") == 0) {
        keep(malloc(200 << 20));
    } else if (strcmp(mode, "churn") == 0) {
        keep(malloc(2 << 20));
        for (int i = 0; i < 5000; i++) {
            void *block = malloc(10);
            keep(block);
            free(block);
        }
        write_pages();
    } else if (strcmp(mode, "threaded-child") == 0) {
        pthread_t thread;
        if (!is_reaper() && pthread_create(&thread, NULL, hold_a_little, NULL) == 0)
            pthread_join(thread, NULL);
    } else if (strstr(mode, "exec")) {
        if (strcmp(mode, "fork-exec") == 0 && is_reaper())
            return 0;
        keep(malloc(80 << 20));
        execlp("true", "true", NULL);
    } else if (count > 2 && (strcmp(mode, "reap") != 0 || !is_reaper())) {
        keep(malloc(2 << 20));
        write_pages();
        raise(atoi(words[2]));
        syscall(SYS_exit_group, 0);
    }
    return 0;
}
