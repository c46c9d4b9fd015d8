/* Looking up every address would take long. So the code whose names may match is picked out first,
 * and only that is named as a frame would be. */
#include "analyzer/symbols/verdicts.h"

#include <string.h>

#include "analyzer/model/alloc_fns.h"
#include "analyzer/symbols/known.h"
#include "analyzer/symbols/symbol_table.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool name_matters(const struct settings *settings, const char *name)
{
    struct verdict verdict = judge_locations(settings, &(struct location){.function = name}, 1);
    return verdict.is_alloc_fn || verdict.ignored_by;
}

static bool symbol_may_matter(const struct settings *settings, const char *symbol)
{
    bool matters = name_matters(settings, symbol);
    for (int is_ada = 0; !matters && is_ada < 2; is_ada++) {
        char *name = is_ada && !strstr(symbol, "__") ? NULL : demangle(symbol, is_ada);
        /* A closure's number comes from the debug information. */
        matters = name && (name_matters(settings, name) || strstr(name, "{{closure}}"));
        free(name);
    }
    return matters;
}

/* However a pattern spells a function, it has a wildcard, or the first word of the bare name. */
static bool inlined_may_matter(const char *bare_name, const void *context)
{
    const struct settings *settings = context;
    size_t length = strspn(bare_name, ALPHANUMERIC);
    for (size_t i = 0; i < settings->ignore_fns.count; i++) {
        const char *pattern = settings->ignore_fns.items[i];
        if (strpbrk(pattern, "*?") || memmem(pattern, strlen(pattern), bare_name, length) ||
            strncmp(pattern, "_Z", 2) == 0)
            return true;
    }
    return false;
}

static struct address_ranges find_candidates(struct module_files *files,
                                             const struct settings *settings)
{
    struct address_ranges candidates = {0};
    for (size_t i = 0; i < files->symbols.functions.list.count; i++) {
        struct numbered_range range = files->symbols.functions.list.items[i];
        if (symbol_may_matter(settings, files->symbols.names.items[range.id]))
            address_ranges_add(&candidates, range.start, range.end, 0);
    }
    if (files->sources && settings->read_inline_info)
        source_index_list_inlined(files->sources, inlined_may_matter, settings, &candidates);
    address_ranges_sort(&candidates);
    return candidates;
}

static struct verdict judge_address(struct symbolizer *symbolizer, struct known_module *module,
                                    const struct settings *settings, uint64_t address)
{
    struct answer answer = symbolizer_look_up(symbolizer, module, address);
    struct location *locations = xcalloc(answer.count, sizeof *locations);
    for (uint32_t i = 0; i < answer.count; i++) {
        const struct known_location *known = &symbolizer->locations.items[answer.first + i];
        locations[i] = settings->demangle ? known->demangled
                                          : (struct location){.function = known->symbol,
                                                              .qualified = known->qualified_symbol};
    }
    struct verdict verdict = judge_locations(settings, locations, answer.count);
    free(locations);
    return verdict;
}

static void add_edges(struct verdicts *verdicts, const struct address_ranges *ranges)
{
    for (size_t i = 0; i < ranges->list.count; i++) {
        array_push(&verdicts->list, (struct verdict){.start = ranges->list.items[i].start});
        array_push(&verdicts->list, (struct verdict){.start = ranges->list.items[i].end});
    }
}

static int by_start(const void *first, const void *second)
{
    const struct verdict *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

bool symbolizer_judge_module(struct symbolizer *symbolizer, const struct module *module,
                             const struct settings *settings, struct verdicts *verdicts)
{
    struct known_module *known = symbolizer_open_module(symbolizer, module);
    const struct address_ranges *functions = &known->files.symbols.functions;
    struct address_ranges candidates = find_candidates(&known->files, settings);
    add_edges(verdicts, functions);
    add_edges(verdicts, &candidates);
    struct verdict *items = verdicts->list.items, last = {0};
    size_t count = verdicts->list.count, kept = 0;
    if (count > 0)
        qsort(items, count, sizeof *items, by_start);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = items[i].start;
        if (i + 1 < count && items[i + 1].start == start)
            continue;
        struct verdict verdict = {.is_named = address_ranges_find(functions, start) != NULL};
        if (address_ranges_find(&candidates, start))
            verdict = judge_address(symbolizer, known, settings, start);
        if (memcmp(&verdict, &last, sizeof last) == 0)
            continue;
        items[kept] = last = verdict;
        items[kept++].start = start;
    }
    verdicts->list.count = kept;
    address_ranges_free(&candidates);
    /* The kernel's vDSO never had a file. */
    return known->files.state == BINARY_SAME || count > 0 || !strchr(module->path, '/');
}
