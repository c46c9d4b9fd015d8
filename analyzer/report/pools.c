/* The program's own pools, fullest first. */
#include <libiberty/libiberty.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

static int compare_pools(const void *left, const void *right)
{
    const struct pool *a = left, *b = right;
    int64_t first = a->most_used_bytes + a->unused_bytes_then,
            second = b->most_used_bytes + b->unused_bytes_then;
    return first != second ? (first < second) - (first > second)
                           : (a->address > b->address) - (a->address < b->address);
}

static void print_pool(const struct report *report, const struct pool *pool)
{
    struct terminal *terminal = report->terminal;
    uint32_t call_site = blame_first(report->blame, pool->stack).call_site;
    char *where = blame_location_text(report->blame, call_site);
    terminal_print(terminal, STYLE_PLAIN, "%12s%12s%12s%12s  ",
                   text_bytes(pool->most_used_bytes).text, text_bytes(pool->unused_bytes_then).text,
                   text_bytes(pool->used_bytes).text, text_bytes(pool->unused_bytes).text);
    print_name_and_location(
        terminal, STYLE_STRONG,
        pool->stack ? blame_function_name(report->blame, call_site) : "(other pools)", where);
    terminal_end_line(terminal);
    free(where);
}

void print_pools(const struct report *report, size_t limit)
{
    size_t count = report->profile->pools.count;
    if (count == 0)
        return;
    struct pool *pools =
        xmemdup(report->profile->pools.items, count * sizeof *pools, count * sizeof *pools);
    qsort(pools, count, sizeof *pools, compare_pools);
    print_heading(report->terminal, "Pools", "%zu", count);
    terminal_print(report->terminal, STYLE_FAINT, "%12s%12s%12s%12s  first piece from", "most used",
                   "unused then", "used at end", "unused");
    terminal_end_line(report->terminal);
    for (size_t i = 0; i < count && i < limit; i++)
        print_pool(report, &pools[i]);
    if (count > limit) {
        terminal_print(report->terminal, STYLE_FAINT, "%10s and %zu more; --top=0 shows all", "",
                       count - limit);
        terminal_end_line(report->terminal);
    }
    free(pools);
}

void put_pools(const struct report *report)
{
    struct json_object *array = put_array(report->json, "pools");
    for (size_t i = 0; i < report->profile->pools.count; i++) {
        const struct pool *pool = &report->profile->pools.items[i];
        struct json_object *object = json_record_new(json_pool_fields, pool);
        put_call_site(object, report->blame, blame_first(report->blame, pool->stack).call_site);
        json_object_array_add(array, object);
    }
}
