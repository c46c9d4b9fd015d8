#include "analyzer/html/series.h"

#include <inttypes.h>
#include <stdio.h>

struct series_table series_table_new(size_t cell_count)
{
    return (struct series_table){.sums = xcalloc(cell_count, sizeof(int64_t))};
}

void series_table_free(struct series_table *series_table)
{
    free(series_table->sums);
    array_free(&series_table->touched);
    array_free(&series_table->entries);
    array_free(&series_table->ends);
}

void series_close(struct series_table *series_table)
{
    for (size_t i = 0; i < series_table->touched.count; i++) {
        uint32_t cell = series_table->touched.items[i];
        if (series_table->sums[cell] != 0)
            array_push(&series_table->entries,
                       (struct series_entry){cell, series_table->sums[cell]});
        series_table->sums[cell] = 0;
    }
    series_table->touched.count = 0;
    array_push(&series_table->ends, series_table->entries.count);
}

/* As ready-made text, since an object for each number would take ten times the memory. */
struct json_object *series_table_json(const struct series_table *series_table, uint32_t cell_limit)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    fputc('[', stream);
    for (size_t series = 0, i = 0; series < series_table->ends.count; series++) {
        fputs(series ? ",[" : "[", stream);
        for (const char *comma = ""; i < series_table->ends.items[series]; i++) {
            struct series_entry entry = series_table->entries.items[i];
            if (entry.cell >= cell_limit)
                continue;
            fprintf(stream, "%s%" PRIu32 ",%" PRId64, comma, entry.cell, entry.value);
            comma = ",";
        }
        fputc(']', stream);
    }
    fputc(']', stream);
    fclose(stream);
    struct json_object *list = json_object_new_array();
    json_object_set_serializer(list, json_object_userdata_to_json_string, text,
                               json_object_free_userdata);
    return list;
}
