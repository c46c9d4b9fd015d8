/* Memory in the shapes that make a reading of its pages slow. Usage: SHAPE MEBIBYTES
 * It prints the nanoseconds that it ran, and for how many of them it was blocked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define MIB ((size_t)1 << 20)

enum { PAGE = 4096, MAPPINGS = 50000, PASSES = 20 };

static char *map(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        abort();
    return start;
}

static long long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* It advances while this thread neither runs nor waits for a processor. */
static long long blocked_clock(void)
{
    long long queued;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || fscanf(file, "%*s %lld", &queued) != 1)
        abort();
    fclose(file);
    return read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID) - queued;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    long long blocked = blocked_clock();
    static char *pieces[MAPPINGS];
    size_t size = strtoull(words[2], NULL, 10) * MIB;
    size_t piece_count = strcmp(words[1], "resident") == 0   ? 1
                         : strcmp(words[1], "reserved") == 0 ? 1024
                                                             : MAPPINGS;
    size_t piece_size = (size / piece_count + PAGE - 1) / PAGE * PAGE;
    char *terabyte = strcmp(words[1], "reserved") == 0 ? map(MIB * MIB) : NULL;
    for (size_t i = 0; i < piece_count; i++) {
        pieces[i] = terabyte ? terabyte + i * 1024 * MIB : map(piece_size);
        /* Neighbours that differ are not joined by the kernel. */
        madvise(pieces[i], piece_size, i % 2 ? MADV_DONTFORK : MADV_NORMAL);
        memset(pieces[i], 1, piece_size);
    }
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t i = 0; i < piece_count; i++)
            __asm__ volatile("" : : "r"(memset(pieces[i], pass, piece_size)) : "memory");
    printf("%lld %lld\n", read_clock(CLOCK_THREAD_CPUTIME_ID), blocked_clock() - blocked);
}
