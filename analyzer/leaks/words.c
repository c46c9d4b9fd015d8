#include "analyzer/leaks/words.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/json/layout.h"
#include "analyzer/render/view_json.h"

enum { LARGE_FRACTION = 50 };

char *amount_text(struct amount amount)
{
    return xasprintf("%s in %s block%s", text_bytes(amount.bytes).text,
                     text_count(amount.blocks).text, plural(amount.blocks));
}

char *leaks_text(const struct inspection *inspection)
{
    static const char *const words[LEAK_KINDS] = {"definitely lost", "indirectly lost",
                                                  "possibly lost", "reachable", "suppressed"};
    char *text =
        xstrdup(inspection_lost(inspection).blocks                   ? ""
                : inspection_total(inspection, LEAK_POSSIBLE).blocks ? "nothing is definitely lost"
                                                                     : "nothing is lost");
    for (enum leak_kind leak_kind = 0; leak_kind < LEAK_KINDS; leak_kind++) {
        struct amount total = inspection_total(inspection, leak_kind);
        char *amount = leak_kind_is_lost(leak_kind) ? amount_text(total)
                                                    : xstrdup(text_bytes(total.bytes).text);
        if (total.blocks > 0)
            text = reconcat(text, text, *text ? ", " : "", amount, " ", words[leak_kind], NULL);
        free(amount);
    }
    return text;
}

char *suppressions_text(const struct inspection *inspection)
{
    enum { MOST_NAMED = 5 };
    char *texts[2] = {NULL, NULL};
    int64_t counts[2] = {0, 0};
    for (uint32_t rule = 0; rule < inspection->rules.count; rule++) {
        struct amount hidden = inspection_hidden_by(inspection, rule);
        char *amount = amount_text(hidden), **text = &texts[!hidden.blocks];
        if (counts[!hidden.blocks]++ < MOST_NAMED)
            *text = reconcat(*text, *text ? *text : "", *text ? ", " : "", "'",
                             inspection->rules.items[rule], "'", hidden.blocks ? " hid " : "",
                             hidden.blocks ? amount : "", NULL);
        free(amount);
    }
    for (int i = 0; i < 2; i++)
        if (counts[i] > MOST_NAMED)
            texts[i] = reconcat(texts[i], texts[i], " and ",
                                text_count(counts[i] - MOST_NAMED).text, " more", NULL);
    char *text = !texts[0] && !texts[1]
                     ? NULL
                     : concat(texts[0] ? texts[0] : "", texts[0] && texts[1] ? "; " : "",
                              texts[1] ? "unused: " : "", texts[1] ? texts[1] : "", NULL);
    free(texts[0]);
    free(texts[1]);
    return text;
}

char *root_text(const struct root *root)
{
    if (!root->file)
        return xstrdup(root->name);
    return root->line == UNMEASURED
               ? xasprintf("%s (%s)", root->name, lbasename(root->file))
               : xasprintf("%s (%s:%" PRId64 ")", root->name, lbasename(root->file), root->line);
}

char *retaining_path_text(const struct retainers *retainers, uint32_t id, const char *arrow)
{
    const struct path_node *path_node = &retainers->tree.path_nodes.items[id];
    if (path_node->parent == NO_ID)
        return root_text(&retainers->blame->profile->inspection->roots.items[path_node->root]);
    char *text = retaining_path_text(retainers, path_node->parent, arrow);
    if (path_node->skips)
        text = reconcat(text, text, " ", arrow, " ...", NULL);
    return reconcat(text, text, " ", arrow, " ",
                    retainers->blame->names[retainers->tree.groups.items[id]], NULL);
}

/* "session.reply", or several with "|" between them; NULL if none is known. The caller frees it. */
static char *fields_text(const struct inspection *inspection, uint32_t id)
{
    char *text = NULL;
    const struct path_field *fields = inspection->path_fields.items;
    size_t low = 0, count = inspection->path_fields.count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (fields[middle].path_node < id)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && fields[low].path_node == id; low++)
        text = reconcat(text, text ? text : "", text ? " | " : "", fields[low].name, NULL);
    return text;
}

static const char *step_name(const struct blame *blame, const struct path_node *path_node)
{
    const struct site *site = &blame->profile->sites.items[path_node->site];
    return site->type ? site_type(blame->profile, site)->name
                      : blame_function_name(blame, blame_first(blame, site->stack).call_site);
}

/* "sessions -> table.slots -> session.reply"; NULL if no field on the way is known. A step with no
 * field is left out where the next one's field names its type. The caller frees it. */
static char *way_by_fields(const struct blame *blame, uint32_t id, const char *arrow)
{
    const struct inspection *inspection = blame->profile->inspection;
    const struct path_node *at = &inspection->path_nodes.items[id];
    char *text = xstrdup("");
    bool has_any = false, next_has_field = false;
    for (int step = 0; at->parent != NO_ID && step <= MAX_PATH_LENGTH; step++) {
        char *fields = fields_text(inspection, id);
        if (fields || !next_has_field)
            text =
                reconcat(text, " ", arrow, " ", fields ? fields : step_name(blame, at), text, NULL);
        if (at->skips)
            text = reconcat(text, " ", arrow, " ...", text, NULL);
        has_any |= next_has_field = fields != NULL;
        free(fields);
        at = &inspection->path_nodes.items[id = at->parent];
    }
    char *way = has_any ? concat(inspection->roots.items[at->root].name, text, NULL) : NULL;
    free(text);
    return way;
}

void print_way_by_fields(struct terminal *terminal, const struct retainers *retainers,
                         const struct retainer *retainer, int column)
{
    char *way = way_by_fields(retainers->blame, retainer->largest_part,
                              terminal_glyph(terminal, "→", "->"));
    if (!way)
        return;
    terminal_move_to(terminal, column);
    if (retainer->largest_part_bytes <
        retainer->amount.bytes - retainer->amount.bytes / LARGE_FRACTION)
        terminal_print(terminal, STYLE_FAINT, "%s ", text_bytes(retainer->largest_part_bytes).text);
    terminal_print(terminal, STYLE_FAINT, "through ");
    terminal_paragraph(terminal, STYLE_PLAIN, "%s", way);
    free(way);
}

void put_root(struct json_object *object, const struct root *root)
{
    put_text(object, "kind", json_root_kinds[root->kind]);
    put_text(object, "name", root->name);
    put_text(object, "file", root->file);
    put_figure(object, "line", root->line);
}

static void put_path_nodes(struct json_object *array, const struct retainers *retainers,
                           uint32_t id)
{
    const struct path_node *path_node = &retainers->tree.path_nodes.items[id];
    if (path_node->parent == NO_ID)
        return;
    put_path_nodes(array, retainers, path_node->parent);
    if (path_node->skips)
        put_text(array, NULL, "...");
    put_text(array, NULL, retainers->blame->names[retainers->tree.groups.items[id]]);
}

void put_retainer(struct json_object *object, const struct retainers *retainers,
                  const struct retainer *retainer)
{
    put_root(put_object(object, "root"),
             &retainers->blame->profile->inspection->roots
                  .items[retainers->tree.path_nodes.items[retainer->path_node].root]);
    put_path_nodes(put_array(object, "chain"), retainers, retainer->path_node);
    char *fields = way_by_fields(retainers->blame, retainer->largest_part, "->");
    put_text(object, "fields", fields);
    free(fields);
    put_number(object, "bytes", retainer->amount.bytes);
    put_number(object, "blocks", retainer->amount.blocks);
}

struct retainer_printer {
    struct terminal *terminal;
    const struct blame *blame;
    const struct weights *weights;
    struct retainers retainers;
};

/* Says what keeps a large function's blocks alive, unless it had freed most by the inspection. */
static void print_retainer(void *context, const struct ranking_entry *entry, int column)
{
    const struct retainer_printer *printer = context;
    const struct retainer *retainer = retainers_largest_of(
        &printer->retainers, printer->blame->call_sites[entry->call_site].function);
    if (!retainer || entry->figures.value < printer->weights->total / LARGE_FRACTION ||
        (printer->weights->metric == METRIC_PEAK &&
         retainer->amount.bytes < entry->figures.value / 2))
        return;
    char *path = retaining_path_text(&printer->retainers, retainer->path_node,
                                     terminal_glyph(printer->terminal, "→", "->"));
    terminal_move_to(printer->terminal, column);
    if (retainer->amount.bytes < entry->figures.measures[MEASURE_LIVE_BYTES] -
                                     entry->figures.measures[MEASURE_LIVE_BYTES] / LARGE_FRACTION)
        terminal_print(printer->terminal, STYLE_FAINT, "%s ",
                       text_bytes(retainer->amount.bytes).text);
    terminal_print(printer->terminal, STYLE_FAINT, "kept by ");
    terminal_paragraph(printer->terminal, STYLE_PLAIN, "%s", path);
    print_way_by_fields(printer->terminal, &printer->retainers, retainer, column);
    free(path);
}

size_t ranking_print_with_retainers(struct terminal *terminal, const struct blame *blame,
                                    const struct weights *weights, const struct ranking *ranking,
                                    size_t limit)
{
    struct retainer_printer printer = {terminal, blame, .weights = weights};
    if (weights->snapshot == NOT_GIVEN &&
        (weights->metric == METRIC_PEAK || weights->metric == METRIC_LIVE ||
         weights->metric == METRIC_GROWTH))
        printer.retainers = retainers_build(blame);
    size_t left_out = ranking_print(terminal, blame, weights, ranking, limit,
                                    &(struct ranking_footnote){print_retainer, &printer});
    retainers_free(&printer.retainers);
    return left_out;
}
