/* Uses all of massline.h. It is both C99 and C++11. Usage: api_calls SCENARIO */
#include <massline.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile kept;

__attribute__((noinline)) static void *take(size_t size)
{
    return kept = malloc(size);
}

static void show(void)
{
    printf("%zu %zu\n", massline_current_bytes(), massline_peak_bytes());
}

static void pausing(long unrecorded_calls)
{
    void *before = take(1);
    massline_start();
    void *first = take(1000), *second = take(200);
    free(before);
    show();
    massline_stop();
    for (long i = 0; i < unrecorded_calls; i++)
        free(take(50000));
    void *unrecorded = take(70000);
    free(first);
    kept = realloc(second, 9000);
    show();
    massline_start();
    free(unrecorded);
    take(30);
    show();
}

static void labels(void)
{
    char label[] = "after \"warm-up\"";
    take(123);
    massline_snapshot(label);
    label[0] = 'X';
    for (int i = 0; i < 100000; i++)
        free(take(64));
    take(1000);
    massline_snapshot("done");
}

static void *in_other_thread(void *unused)
{
    take(4);
    massline_enter_region("parse");
    take(50000);
    return unused;
}

static void regions(void)
{
    pthread_t thread;
    massline_enter_region("load");
    take(10);
    massline_enter_region("parse");
    take(200);
    massline_leave_region();
    take(3000);
    massline_leave_region();
    pthread_create(&thread, NULL, in_other_thread, NULL);
    pthread_join(thread, NULL);
    take(600000);
}

static void misuse(void)
{
    massline_leave_region();
    massline_snapshot(NULL);
    massline_enter_region(NULL);
    for (int i = 0; i < 100; i++)
        massline_enter_region("deep");
    take(5);
    for (int i = 0; i < 102; i++)
        massline_leave_region();
    take(70);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    setvbuf(stdout, NULL, _IONBF, 0);
    if (strcmp(scenario, "pausing") == 0)
        pausing(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    if (strcmp(scenario, "labels") == 0)
        labels();
    if (strcmp(scenario, "regions") == 0)
        regions();
    if (strcmp(scenario, "misuse") == 0)
        misuse();
    printf("present %d\n", massline_is_present());
    return 0;
}
