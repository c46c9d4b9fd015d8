/* Allocates at a given pace. Usage: paces steady|brief|bursts, or paces churn CALLS, or paces hold
 * BLOCKS */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BURST_BLOCKS = 20000 };

static void *volatile blocks[BURST_BLOCKS];

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void fill(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        blocks[i] = malloc(size);
}

static void empty(int count)
{
    for (int i = 0; i < count; i++)
        free(blocks[i]);
}

int main(int argc, char **argv)
{
    const char *pace = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (double end = seconds() + 1; strcmp(pace, "steady") == 0 && seconds() < end; usleep(200))
        fill(1, 100);
    if (strcmp(pace, "brief") == 0) {
        fill(1000, 1000);
        empty(1000);
    }
    for (size_t burst = 1; strcmp(pace, "bursts") == 0 && burst <= 3; burst++) {
        fill(BURST_BLOCKS, 100 * burst);
        usleep(300000);
        empty(BURST_BLOCKS);
    }
    for (long calls = 0; strcmp(pace, "churn") == 0 && calls < count; calls += 200) {
        fill(100, 40);
        empty(100);
    }
    for (long held = 0; strcmp(pace, "hold") == 0 && held < count; held++)
        fill(1, 24);
    return 0;
}
