// Threads that are still at work when main returns. One of them ends the process with status 3 if
// it gets to run once massline's part of the exit is under way.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static std::atomic<int> started;
static std::atomic<long> rounds;

// Only a program that is being finished has a child, since this one starts none.
static void watch_for_helpers()
{
    started++;
    for (;; usleep(200)) {
        siginfo_t child;
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
            syscall(SYS_exit_group, 3);
    }
}

static void allocate()
{
    for (started++;; rounds++) {
        void *volatile block = malloc(100);
        free(block);
    }
}

static void print()
{
    FILE *sink = fopen("/dev/null", "w");
    for (started++;;)
        fprintf(sink, "%ld\n", rounds.load());
}

static void hold_a_block()
{
    void *volatile block = malloc(12345);
    for (started++; block;)
        pause();
}

int main()
{
    for (void (*work)() : {watch_for_helpers, allocate, print, hold_a_block})
        std::thread(work).detach();
    while (started < 4)
        usleep(100);
    puts("done");
}
