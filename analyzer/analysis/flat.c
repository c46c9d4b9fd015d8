#include "analyzer/analysis/flat.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text_set.h"

const char *const grouping_names[] = {
    [BY_FUNCTION] = "function", [BY_LINE] = "line",     [BY_FILE] = "file",
    [BY_LIBRARY] = "library",   [BY_THREAD] = "thread", [BY_REGION] = "region",
    [BY_TYPE] = "type",
};

bool grouping_check(enum grouping grouping, const struct profile *profile, struct error *error)
{
    return (grouping != BY_THREAD && grouping != BY_TYPE) || !profile->massif_source ||
           error_set(error, "--by=%s: a Massif file does not record %ss", grouping_names[grouping],
                     grouping_names[grouping]);
}

static void free_row(struct flat_row *row)
{
    free(row->name);
    free(row->detail);
    free(row->identity);
}

static int compare_rows(const void *left, const void *right)
{
    const struct flat_row *a = left;
    const struct flat_row *b = right;
    if (a->self.value != b->self.value)
        return a->self.value > b->self.value ? -1 : 1;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : strverscmp(a->detail, b->detail);
}

static void sort_rows(struct flat_table *table)
{
    if (table->rows.count)
        qsort(table->rows.items, table->rows.count, sizeof *table->rows.items, compare_rows);
}

static struct flat_row named_row(const char *name, const char *otherwise)
{
    name = name ? name : otherwise;
    return (struct flat_row){
        .name = xstrdup(name), .detail = xstrdup(""), .identity = xstrdup(name), .function = NO_ID};
}

static struct flat_row function_row(const struct blame *blame, uint32_t call_site, bool by_line)
{
    const struct function *function = blame_function(blame, call_site);
    const char *name = blame_function_name(blame, call_site);
    const char *home = function->file || function->nameless ? function->file : function->module;
    const char *detail = blame->qualifiers[blame->call_sites[call_site].function];
    if (!detail)
        detail = home ? lbasename(home) : "";
    struct flat_row row = {
        .name = xstrdup(name),
        .detail = by_line ? blame_location_text(blame, call_site) : xstrdup(detail),
        .function = by_line ? NO_ID : blame->call_sites[call_site].function,
    };
    const char *file = function->file ? function->file : "";
    const char *module = function->module ? function->module : "";
    row.identity = xasprintf("%u %u %zu %zu %zu %s%s%s%s", (unsigned)function->kind, function->line,
                             strlen(function->name), strlen(file), strlen(module), function->name,
                             file, module, by_line ? row.detail : "");
    return row;
}

static struct flat_row row_of_call_site(const struct blame *blame, uint32_t call_site,
                                        enum grouping grouping)
{
    if (grouping == BY_FILE)
        return named_row(blame->call_sites[call_site].file, "(no source file)");
    if (grouping == BY_LIBRARY)
        return named_row(blame_function(blame, call_site)->module, "(unknown library)");
    return function_row(blame, call_site, grouping == BY_LINE);
}

/* Takes over the row. Returns the position of the table's row of that identity. */
static uint32_t intern_row(struct flat_table *table, struct key_set *ids, struct flat_row row)
{
    uint32_t id = key_text(ids, 0, row.identity) - 1;
    if (id >= table->rows.count) {
        array_push(&table->rows, row);
    } else {
        figures_add(&table->rows.items[id].self, &row.self);
        figures_add(&table->rows.items[id].total, &row.total);
        free_row(&row);
    }
    return id;
}

/* Returns each call site's row, or NO_ID. */
static uint32_t *add_call_site_rows(struct flat_table *table, const struct blame *blame,
                                    enum grouping grouping)
{
    uint32_t *rows = xcalloc(blame->call_site_count, sizeof *rows);
    struct key_set ids = {0};
    for (uint32_t call_site = 0; call_site < blame->call_site_count; call_site++) {
        enum frame_kind kind = blame_function(blame, call_site)->kind;
        rows[call_site] =
            grouping == BY_REGION && kind != FRAME_REGION
                ? NO_ID
                : intern_row(table, &ids, row_of_call_site(blame, call_site, grouping));
    }
    key_set_free(&ids);
    return rows;
}

static void add_totals(struct flat_table *table, const struct blame *blame,
                       const struct weights *weights, const uint32_t *call_site_rows)
{
    size_t frame_count = blame->profile->frames.count;
    const uint32_t *first_call_site = blame->index.by_frame.first;
    struct frame_keys keys = {.first = xcalloc(frame_count + 1, sizeof(uint32_t)),
                              .keys = xcalloc(blame->call_site_count, sizeof(uint32_t))};
    uint32_t count = 0;
    for (size_t frame = 0; frame < frame_count; frame++) {
        for (uint32_t call_site = first_call_site[frame]; call_site < first_call_site[frame + 1];
             call_site++)
            if (!blame->call_sites[call_site].folded && call_site_rows[call_site] != NO_ID)
                keys.keys[count++] = call_site_rows[call_site];
        keys.first[frame + 1] = count;
    }
    struct figures *totals =
        tally_stacks(blame->profile, &keys, table->rows.count, weights->values, blame->included);
    for (size_t i = 0; i < table->rows.count; i++)
        table->rows.items[i].total = totals[i];
    free(totals);
    free(keys.first);
    free(keys.keys);
}

static void add_selves(struct flat_table *table, const struct blame *blame,
                       const struct weights *weights, const uint32_t *call_site_rows)
{
    for (size_t i = 0; i < blame->profile->sites.count; i++) {
        const struct site *site = &blame->profile->sites.items[i];
        if (!blame->included[i])
            continue;
        struct cursor at = blame_first(blame, site->stack);
        while (at.call_site != NO_ID && call_site_rows[at.call_site] == NO_ID)
            at = blame_next(blame, at);
        if (at.call_site == NO_ID)
            continue;
        struct flat_row *row = &table->rows.items[call_site_rows[at.call_site]];
        figures_add_site(&row->self, site, weights->values[i]);
        if (blame->call_sites[at.call_site].folded)
            figures_add_site(&row->total, site, weights->values[i]);
    }
}

static void add_thread_rows(struct flat_table *table, const struct blame *blame,
                            const struct weights *weights)
{
    const struct profile *profile = blame->profile;
    array_reserve(&table->rows, profile->threads.count + 1);
    for (size_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[i];
        struct flat_row row = named_row(thread->name, "(unnamed)");
        if (thread->tid != UNMEASURED) {
            free(row.detail);
            row.detail = xasprintf("tid %" PRId64, thread->tid);
            row.identity = reconcat(row.identity, row.identity, " ", row.detail, NULL);
        }
        array_push(&table->rows, row);
    }
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!blame->included[i] || site->thread == NO_ID)
            continue;
        struct flat_row *row = &table->rows.items[site->thread];
        figures_add_site(&row->self, site, weights->values[i]);
        row->total = row->self;
    }
}

/* What has no type stands under the function that is to blame for it. */
static struct flat_row type_row(const struct blame *blame, const struct type *type,
                                uint32_t function)
{
    struct flat_row row = named_row(type ? type->name : NULL, UNKNOWN_TYPE_NAME);
    if (!type) {
        free(row.detail);
        row.detail = blame_unique_name(blame, function);
        row.identity = reconcat(row.identity, row.identity, " ", row.detail, NULL);
    }
    return row;
}

static void add_type_rows(struct flat_table *table, const struct blame *blame,
                          const struct weights *weights)
{
    const struct profile *profile = blame->profile;
    struct key_set ids = {0};
    struct id_map known = {0};
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!blame->included[i])
            continue;
        uint32_t function =
            site->type ? 0 : blame->call_sites[blame_first(blame, site->stack).call_site].function;
        uint64_t key = id_pair(site->type, function);
        uint32_t id = id_map_get(&known, key);
        if (id >= table->rows.count)
            id = id_map_intern(
                &known, key,
                intern_row(table, &ids, type_row(blame, site_type(profile, site), function)));
        figures_add_site(&table->rows.items[id].self, site, weights->values[i]);
        table->rows.items[id].total = table->rows.items[id].self;
    }
    id_map_free(&known);
    key_set_free(&ids);
}

struct flat_table flat_table_build(const struct blame *blame, const struct weights *weights,
                                   enum grouping grouping)
{
    struct flat_table table = {0};
    if (grouping == BY_THREAD) {
        add_thread_rows(&table, blame, weights);
    } else if (grouping == BY_TYPE) {
        add_type_rows(&table, blame, weights);
    } else {
        uint32_t *call_site_rows = add_call_site_rows(&table, blame, grouping);
        if (table.rows.count) {
            add_totals(&table, blame, weights, call_site_rows);
            add_selves(&table, blame, weights, call_site_rows);
        }
        free(call_site_rows);
    }
    sort_rows(&table);
    return table;
}

void flat_table_merge(struct flat_table *sum, struct flat_table *other)
{
    struct key_set ids = {0};
    struct flat_table first = *sum;
    *sum = (struct flat_table){0};
    for (size_t i = 0; i < first.rows.count; i++)
        intern_row(sum, &ids, first.rows.items[i]);
    array_free(&first.rows);
    for (size_t i = 0; i < other->rows.count; i++) {
        other->rows.items[i].function = NO_ID;
        intern_row(sum, &ids, other->rows.items[i]);
    }
    key_set_free(&ids);
    array_free(&other->rows);
    sort_rows(sum);
}

void flat_table_drop_empty(struct flat_table *table)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        if (table->rows.items[i].total.value)
            table->rows.items[kept++] = table->rows.items[i];
        else
            free_row(&table->rows.items[i]);
    }
    table->rows.count = kept;
}

void flat_table_free(struct flat_table *table)
{
    for (size_t i = 0; i < table->rows.count; i++)
        free_row(&table->rows.items[i]);
    array_free(&table->rows);
}
