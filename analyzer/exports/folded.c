/* Folded stacks, for flamegraph.pl and speedscope: "main;parse;grow 4096". */
#include <inttypes.h>
#include <string.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/base/text.h"
#include "analyzer/exports/exports.h"
#include "analyzer/formats/json/record.h"

/* The format has no escapes. A semicolon would split the frame, and a last word that is a number
 * would be read as a second count. */
static char *frame_text(const struct blame *blame, uint32_t function)
{
    char *name = blame_unique_name(blame, function);
    char *text = export_text(name);
    free(name);
    for (char *at = strchr(text, ';'); at; at = strchr(at, ';'))
        *at = ':';
    char *space = strrchr(text, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return text;
}

void export_folded(const struct blame *blame, const struct weights *weights, FILE *stream)
{
    char **texts = xcalloc(blame->index.functions.count, sizeof *texts);
    for (uint32_t i = 0; i < blame->index.functions.count; i++)
        texts[i] = frame_text(blame, i);
    struct call_tree tree = call_tree_top_down(blame, weights, 0);
    ARRAY(const char *) path = {0};
    for (size_t i = 1; i < tree.nodes.count; i++) {
        const struct call_node *node = &tree.nodes.items[i];
        path.count = node->depth - 1;
        array_push(&path, texts[blame->call_sites[node->call_site].function]);
        if (!node->self)
            continue;
        for (size_t level = 0; level < path.count; level++) {
            fputs(path.items[level], stream);
            fputc(level + 1 < path.count ? ';' : ' ', stream);
        }
        fprintf(stream, "%" PRId64 "\n", node->self);
    }
    array_free(&path);
    call_tree_free(&tree);
    for (size_t i = 0; i < blame->index.functions.count; i++)
        free(texts[i]);
    free(texts);
}

char *export_text(const char *text)
{
    struct json_object *valid = json_text_new(text && *text ? text : "???");
    char *copy = xstrdup(json_object_get_string(valid));
    json_object_put(valid);
    text_make_printable(copy);
    return copy;
}
