/* The page's functions: the most important ones, and any other that a tree or the chart names. */
#include <string.h>

#include "analyzer/html/page_data.h"

enum { LARGEST_LISTED = 2000, LONGEST_NAME = 800 };

/* Templates make names of a hundred kilobytes. */
static void put_name(struct json_object *entry, const char *key, const char *name)
{
    char *cut = strlen(name) > LONGEST_NAME ? xasprintf("%.*s...", LONGEST_NAME, name) : NULL;
    page_put_text(entry, key, cut ? cut : name);
    free(cut);
}

static int64_t figure_of(const struct page *page, const struct figures *figures, size_t index)
{
    enum metric metric = page->metrics[index].metric;
    return metric == METRIC_GROWTH ? figures->value : figures->measures[metric_measures[metric]];
}

static uint32_t list_row(struct page *page, uint32_t row_id)
{
    if (page->listed_as[row_id] != NO_ID)
        return page->listed_as[row_id];
    const struct flat_row *row = &page->table.rows.items[row_id];
    const struct function *function = &page->blame->index.functions.items[row->function];
    page->listed_as[row_id] = (uint32_t)json_object_array_length(page->functions);
    struct json_object *entry = page_append(page->functions, json_object_new_object());
    page->lists_nameless |= function->nameless;
    put_name(entry, "name", row->name);
    put_name(entry, "fullName", function->kind == FRAME_NOTE ? row->name : function->name);
    put_name(entry, "place", row->detail);
    put_name(entry, "module", function->module ? lbasename(function->module) : "");
    struct json_object *self = page_put_list(entry, "self");
    struct json_object *total = page_put_list(entry, "total");
    for (size_t i = 0; i < page->metric_count; i++) {
        page_append_number(self, figure_of(page, &row->self, i));
        page_append_number(total, figure_of(page, &row->total, i));
    }
    return page->listed_as[row_id];
}

uint32_t page_function(struct page *page, uint32_t function)
{
    /* Functions that read alike, such as Massif's threshold lines, share a row. */
    for (uint32_t row = 0; page->row_of_function[function] == NO_ID; row++)
        if (row + 1 == page->table.rows.count ||
            strcmp(page->table.rows.items[row].name, page->blame->names[function]) == 0)
            page->row_of_function[function] = row;
    return list_row(page, page->row_of_function[function]);
}

struct ranked_row {
    uint32_t row;
    double share; /* Its largest of any metric. */
};

static int compare_shares(const void *left, const void *right)
{
    const struct ranked_row *a = left;
    const struct ranked_row *b = right;
    if (a->share != b->share)
        return a->share > b->share ? -1 : 1;
    return a->row < b->row ? -1 : 1;
}

static void list_largest(struct page *page)
{
    size_t count = page->table.rows.count;
    struct ranked_row *ranked = xcalloc(count, sizeof *ranked);
    for (uint32_t row = 0; row < count; row++) {
        ranked[row].row = row;
        for (size_t i = 0; i < page->metric_count; i++) {
            double figure = (double)figure_of(page, &page->table.rows.items[row].total, i);
            if (figure > 0 && figure > ranked[row].share * (double)page->metrics[i].total)
                ranked[row].share = figure / (double)page->metrics[i].total;
        }
    }
    qsort(ranked, count, sizeof *ranked, compare_shares);
    for (size_t i = 0; i < count && ranked[i].share > 0; i++) {
        if (i < LARGEST_LISTED)
            list_row(page, ranked[i].row);
        else
            page->listed_all = false;
    }
    free(ranked);
}

static uint32_t *absent_ids(size_t count)
{
    return memset(xmalloc(count * sizeof(uint32_t)), 0xFF, count * sizeof(uint32_t));
}

void page_functions_start(struct page *page, const struct weights *first)
{
    const struct weights *last =
        page->metric_count ? &page->metrics[page->metric_count - 1] : first;
    page->table = flat_table_build(page->blame, last, BY_FUNCTION);
    page->listed_as = absent_ids(page->table.rows.count);
    page->row_of_function = absent_ids(page->blame->index.functions.count);
    for (uint32_t row = 0; row < page->table.rows.count; row++)
        page->row_of_function[page->table.rows.items[row].function] = row;
    page->listed_all = true;
    list_largest(page);
}

void page_functions_finish(struct page *page)
{
    flat_table_free(&page->table);
    free(page->listed_as);
    free(page->row_of_function);
}
