/* Allocates at a given pace, by a clock of its own, so that a busy machine changes nothing.
 * Usage: paced_heap steady|brief|bursts|saw, or paced_heap churn CALLS, or paced_heap hold BLOCKS
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BURST_BLOCKS = 20000, CALL_NS = 20, SECOND_NS = 1000000000 };

static void *volatile blocks[BURST_BLOCKS];

static volatile long now_ns = SECOND_NS;

/* Takes the place of libc's, for the library too. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){now_ns / SECOND_NS, now_ns % SECOND_NS};
    return 0;
}

static void fill(int count, size_t size)
{
    for (int i = 0; i < count; i++, now_ns += CALL_NS)
        blocks[i] = malloc(size);
}

static void empty(int count)
{
    for (int i = 0; i < count; i++, now_ns += CALL_NS)
        free(blocks[i]);
}

int main(int argc, char **argv)
{
    const char *pace = argc > 1 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (; strcmp(pace, "steady") == 0 && now_ns < 2L * SECOND_NS; now_ns += 250000)
        fill(1, 100);
    if (strcmp(pace, "brief") == 0) {
        fill(1000, 1000);
        empty(1000);
    }
    for (size_t burst = 1; strcmp(pace, "bursts") == 0 && burst <= 3; burst++) {
        fill(BURST_BLOCKS, 100 * burst);
        now_ns += 300000000;
        empty(BURST_BLOCKS);
    }
    for (int tooth = 0; strcmp(pace, "saw") == 0 && tooth < 1000; tooth++) {
        fill(100, 100000);
        now_ns += 150000;
        empty(100);
    }
    for (long calls = 0; strcmp(pace, "churn") == 0 && calls < count; calls += 200) {
        fill(100, 40);
        empty(100);
    }
    for (long held = 0; strcmp(pace, "hold") == 0 && held < count; held++)
        fill(1, 24);
    return 0;
}
