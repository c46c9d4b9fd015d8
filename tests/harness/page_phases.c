/* A heap with known figures: a table that stays, a buffer that makes the peak, and churn. With the
 * argument "wide", it also allocates from 2^16 distinct stacks; with "leak", it grows until it is
 * killed. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "massline.h"

#define KEEP __attribute__((noinline))

void *volatile kept;

static KEEP void build_table(void)
{
    kept = malloc(300000);
}

static KEEP void *read_buffer(void)
{
    return kept = malloc(1000000);
}

static KEEP void parse_input(void)
{
    free(read_buffer());
}

static KEEP void format_line(void)
{
    free(kept = malloc(40));
}

static void branch(int depth, unsigned path);

static KEEP void go_left(int depth, unsigned path)
{
    branch(depth - 1, path >> 1);
}

static KEEP void go_right(int depth, unsigned path)
{
    branch(depth - 1, path >> 1);
}

static KEEP void branch(int depth, unsigned path)
{
    if (depth == 0)
        kept = malloc(8);
    else if (path & 1)
        go_left(depth, path);
    else
        go_right(depth, path);
}

static KEEP void remember_request(void)
{
    kept = malloc(50000);
}

int main(int count, char **arguments)
{
    build_table();
    massline_snapshot("table <b>built</b>");
    parse_input();
    for (int i = 0; i < 5000; i++)
        format_line();
    for (unsigned path = 0; count > 1 && arguments[1][0] == 'w' && path < 1 << 16; path++)
        branch(16, path);
    if (count > 1 && arguments[1][0] == 'l') {
        for (int i = 0; i < 2000; i++) {
            remember_request();
            if (i % 50 == 0)
                usleep(10000);
        }
        raise(SIGKILL);
    }
    return 0;
}
