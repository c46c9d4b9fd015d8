/* A pre-forking server whose total heap is known at every step.
 *
 *     crew WORKERS SHARED_BYTES
 *
 * It fills a table of SHARED_BYTES, forks the workers, prints its id, and then obeys lines of its
 * standard input, echoing each once it is done:
 *
 *     WORKER h BYTES    hold that much, in place of what it held
 *     WORKER s BYTES    hold that much more for an instant
 *     WORKER f 0        free the inherited table
 *     WORKER k 0        die of SIGKILL
 *
 * Worker 0 is the parent, and -1 stands for all the others. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKERS = 1000 };

struct order {
    char verb;
    long bytes;
};

static void *volatile table, *volatile held, *volatile spike;
static int orders[MOST_WORKERS + 1];
static pid_t pids[MOST_WORKERS + 1];

__attribute__((noinline)) static void fill_table(long bytes)
{
    table = memset(malloc((size_t)bytes), 1, (size_t)bytes);
}

__attribute__((noinline)) static void hold_requests(long bytes)
{
    free(held);
    held = bytes ? memset(malloc((size_t)bytes), 1, (size_t)bytes) : NULL;
}

static void obey(struct order order)
{
    if (order.verb == 'h')
        hold_requests(order.bytes);
    else if (order.verb == 's')
        free(spike = malloc((size_t)order.bytes));
    else if (order.verb == 'f')
        free(table);
    else
        raise(SIGKILL);
}

static void work(int number, int input, int done)
{
    char title[16];
    snprintf(title, sizeof title, "worker %d", number);
    prctl(PR_SET_NAME, title);
    for (int other = 1; other <= number; other++)
        close(orders[other]);
    for (struct order order; read(input, &order, sizeof order) == sizeof order;) {
        obey(order);
        if (write(done, "", 1) != 1)
            break;
    }
    exit(0);
}

static void command(int worker, struct order order, int done)
{
    char answer;
    if (worker == 0)
        obey(order);
    else if (write(orders[worker], &order, sizeof order) != sizeof order ||
             (order.verb == 'k' ? waitpid(pids[worker], NULL, 0) : read(done, &answer, 1)) <= 0)
        exit(1);
}

int main(int argc, char **argv)
{
    int count = argc == 3 ? atoi(argv[1]) : -1, done[2], ends[2];
    if (count < 0 || count > MOST_WORKERS || pipe(done) != 0)
        return 2;
    fill_table(atol(argv[2]));
    for (int worker = 1; worker <= count; worker++) {
        if (pipe(ends) != 0)
            return 1;
        orders[worker] = ends[1];
        if ((pids[worker] = fork()) == 0)
            work(worker, ends[0], done[1]);
        close(ends[0]);
    }
    dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char *rest;
        int worker = (int)strtol(line, &rest, 10);
        struct order order = {rest[1], strtol(rest + 2, NULL, 10)};
        for (int each = worker < 0 ? 1 : worker; each <= (worker < 0 ? count : worker); each++)
            command(each, order, done[0]);
        dprintf(STDOUT_FILENO, "%s", line);
    }
    for (int worker = 1; worker <= count; worker++)
        close(orders[worker]);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
