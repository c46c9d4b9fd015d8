#include "analyzer/html/ledger.h"

#include <inttypes.h>
#include <stdio.h>

struct ledger ledger_new(size_t cell_count)
{
    return (struct ledger){.sums = xcalloc(cell_count, sizeof(int64_t))};
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->sums);
    array_free(&ledger->touched);
    array_free(&ledger->entries);
    array_free(&ledger->ends);
}

void ledger_close_series(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->touched.count; i++) {
        uint32_t cell = ledger->touched.items[i];
        if (ledger->sums[cell] != 0)
            array_push(&ledger->entries, (struct ledger_entry){cell, ledger->sums[cell]});
        ledger->sums[cell] = 0;
    }
    ledger->touched.count = 0;
    array_push(&ledger->ends, ledger->entries.count);
}

/* As ready-made text, since an object for each number would take ten times the memory. */
struct json_object *ledger_json(const struct ledger *ledger, uint32_t cell_limit)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    fputc('[', stream);
    for (size_t series = 0, i = 0; series < ledger->ends.count; series++) {
        fputs(series ? ",[" : "[", stream);
        for (const char *comma = ""; i < ledger->ends.items[series]; i++) {
            struct ledger_entry entry = ledger->entries.items[i];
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
