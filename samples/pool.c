/* A thread pool that churns. Four workers turn tables into text. They hold little, but format_cell
 * goes to the allocator for a scrap of memory half a million times. Each table's text is a piece of
 * its worker's own buffer, which massline.h makes visible. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "massline.h"

enum { WORKERS = 4, TABLES = 100, CELL_BYTES = 24, BUFFER_BYTES = 1 << 20 };

static atomic_int next_table;
static atomic_long text_bytes;

static char *format_cell(char *out, long value)
{
    char *scrap = malloc(CELL_BYTES);
    if (!scrap)
        abort();
    snprintf(scrap, CELL_BYTES, "%ld,", value);
    out = stpcpy(out, scrap);
    free(scrap);
    return out;
}

static void export_table(char *buffer, int table)
{
    long cells = 1000 + table % 9 * 1000;
    char *text = buffer;
    massline_pool_alloc(buffer, text, (size_t)cells * CELL_BYTES);
    char *end = text;
    for (long cell = 0; cell < cells; cell++)
        end = format_cell(end, cell * table);
    usleep(10000); /* As if sending it. */
    text_bytes += end - text;
    massline_pool_free(buffer, text);
}

static void *work(void *name)
{
    pthread_setname_np(pthread_self(), name);
    char *buffer = malloc(BUFFER_BYTES);
    if (!buffer)
        abort();
    for (int table = next_table++; table < TABLES; table = next_table++)
        export_table(buffer, table);
    free(buffer);
    return NULL;
}

int main(void)
{
    char names[WORKERS][16];
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        snprintf(names[i], sizeof names[i], "worker-%d", i + 1);
        if (pthread_create(&workers[i], NULL, work, names[i]) != 0)
            abort();
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    printf("%d tables, %ld bytes of text\n", TABLES, text_bytes);
    return 0;
}
