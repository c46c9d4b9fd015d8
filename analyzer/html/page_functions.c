/* The page's functions: one numbering for the profile and its baseline, and the list of those that
 * the script may need to name. */
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/html/page_data.h"

enum { LONGEST_NAME = 2000 };

/* Gives the function the id of all others with that key. */
static void number(struct page *page, struct id_map *ids, struct page_side *side, uint32_t function,
                   uint64_t key, bool by_module)
{
    side->ids[function] = id_map_intern(ids, key, (uint32_t)page->functions.count);
    if (side->ids[function] == page->functions.count)
        array_push(&page->functions,
                   (struct page_function){side->blame, function, NO_ID, by_module});
}

void page_number_functions(struct page *page)
{
    struct match *matches[SIDES] = {0};
    if (page->side_count > 1)
        match_functions(
            (const struct blame *[]){page->sides[BASELINE].blame, page->sides[PROFILE].blame},
            matches);
    struct id_map ids = {0};
    for (size_t i = 0; i < page->side_count; i++) {
        struct page_side *side = &page->sides[i];
        const struct match *match = matches[i == PROFILE ? SIDE_NEW : SIDE_OLD];
        const struct function_index *index = &side->blame->index;
        side->ids = xcalloc(index->functions.count, sizeof *side->ids);
        for (uint32_t function = 0; function < index->functions.count; function++) {
            if (match)
                number(page, &ids, side, function, match[function].id, match[function].by_module);
            else if (index->functions.items[function].kind == FRAME_NOTE) /* These read alike. */
                number(page, &ids, side, function, text_hash(0, side->blame->names[function]),
                       false);
            else
                number(page, &ids, side, function, function, false);
        }
    }
    id_map_free(&ids);
    free(matches[SIDE_OLD]);
    free(matches[SIDE_NEW]);
}

/* Templates make names of a hundred kilobytes. */
static void put_name(struct json_object *entry, const char *key, const char *name)
{
    char *cut = strlen(name) > LONGEST_NAME ? xasprintf("%.*s...", LONGEST_NAME, name) : NULL;
    put_text(entry, key, cut ? cut : name);
    free(cut);
}

uint32_t page_list_function(struct page *page, uint32_t id)
{
    struct page_function *known = &page->functions.items[id];
    if (known->listed_as != NO_ID)
        return known->listed_as;
    known->listed_as = (uint32_t)json_object_array_length(page->listed);
    const struct function *function = &known->blame->index.functions.items[known->function];
    const char *file = function->file || function->nameless ? function->file : function->module;
    const char *home = known->blame->homes[known->function];
    char *name = matched_name(known->blame, known->function, known->by_module);
    struct json_object *entry = put_object(page->listed, NULL);
    page->lists_nameless |= function->nameless;
    put_name(entry, "name", name);
    if (function->kind != FRAME_NOTE && !known->by_module && strcmp(function->name, name) != 0)
        put_name(entry, "fullName", function->name);
    put_name(entry, "place", home ? home : lbasename(file ? file : ""));
    put_name(entry, "module", function->module ? lbasename(function->module) : "");
    free(name);
    return known->listed_as;
}
