#include "analyzer/leaks/roots.h"

#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/symbols/variables.h"

struct source {
    uint32_t root_set, variable;
};

struct root_namer {
    const struct graph *graph;
    struct profile *profile;
    struct symbolizer *symbolizer;
    struct variables **variables; /* By root set, once it is known to point into the heap. */
    struct id_map ids;
    ARRAY(struct source) sources; /* By root. */
};

struct root_namer *root_namer_new(const struct graph *graph, struct profile *profile,
                                  struct symbolizer *symbolizer)
{
    struct root_namer *namer = xmalloc(sizeof *namer);
    *namer = (struct root_namer){graph, profile, symbolizer,
                                 .variables = xcalloc(graph->root_sets.count, sizeof(void *))};
    return namer;
}

/* The profile's own, where it has one, is known by its build ID and open already. */
static struct module module_of(const struct root_namer *namer, const struct root_set *root_set)
{
    const char *path = namer->graph->texts.items + root_set->name;
    for (size_t i = 0; i < namer->profile->modules.count; i++) {
        const struct module *module = &namer->profile->modules.items[i];
        char *real = module->bias == root_set->bias ? lrealpath(module->path) : NULL;
        bool is_same = real && strcmp(real, path) == 0;
        free(real);
        if (is_same)
            return *module;
    }
    return (struct module){path, NULL, root_set->bias, root_set->size_bytes, root_set->mtime_ns};
}

static void add_root(struct root_namer *namer, struct source source)
{
    static const enum root_kind kinds[] = {[ROOT_SET_MODULE] = ROOT_GLOBAL,
                                           [ROOT_SET_THREAD_LOCAL] = ROOT_THREAD_LOCAL,
                                           [ROOT_SET_STACK] = ROOT_STACK,
                                           [ROOT_SET_MAPPING] = ROOT_MAPPING,
                                           [ROOT_SET_STALE] = ROOT_MAPPING};
    const struct root_set *root_set = &namer->graph->root_sets.items[source.root_set];
    const char *text = namer->graph->texts.items + root_set->name;
    bool is_variable = source.variable != NO_ID;
    char *name = is_variable ? variables_name(namer->variables[source.root_set], source.variable)
                 : root_set->kind == ROOT_SET_MODULE ? concat("data of ", lbasename(text), NULL)
                                                     : xstrdup(text);
    array_push(&namer->sources, source);
    array_push(&namer->profile->inspection->roots,
               (struct root){kinds[root_set->kind], profile_text(namer->profile, name),
                             is_variable ? profile_text(namer->profile, text) : NULL, UNMEASURED,
                             0});
    free(name);
}

struct variables *root_namer_variables(struct root_namer *namer, uint32_t root_set_id)
{
    const struct root_set *root_set = &namer->graph->root_sets.items[root_set_id];
    struct variables **variables = &namer->variables[root_set_id];
    if (root_set->kind == ROOT_SET_MODULE && !*variables) {
        struct module module = module_of(namer, root_set);
        *variables = variables_open(namer->symbolizer, &module);
    }
    return *variables;
}

uint32_t root_namer_find(struct root_namer *namer, uint32_t root_set_id, uint64_t address)
{
    const struct variables *variables = root_namer_variables(namer, root_set_id);
    uint64_t offset = address - namer->graph->root_sets.items[root_set_id].bias;
    uint32_t variable = variables ? variables_find(variables, offset) : NO_ID;
    uint32_t root =
        id_map_intern(&namer->ids, id_pair(root_set_id, variable), (uint32_t)namer->sources.count);
    if (root == namer->sources.count)
        add_root(namer, (struct source){root_set_id, variable});
    return root;
}

uint32_t root_namer_find_pools(struct root_namer *namer)
{
    uint32_t root = id_map_intern(&namer->ids, id_pair(NO_ID, 0), (uint32_t)namer->sources.count);
    if (root == namer->sources.count) {
        array_push(&namer->sources, (struct source){NO_ID, NO_ID});
        array_push(&namer->profile->inspection->roots,
                   (struct root){ROOT_MAPPING, "pools outside the heap", .line = UNMEASURED});
    }
    return root;
}

void root_namer_place(struct root_namer *namer, uint32_t id)
{
    struct source source = namer->sources.items[id];
    struct root *root = &namer->profile->inspection->roots.items[id];
    /* Looking up a variable's line is slow, so skip it for libc's buffers, which every program has.
     */
    if (source.variable == NO_ID || strstr(root->file, "/libc.so") ||
        strstr(root->file, "/ld-linux"))
        return;
    struct source_line line = variables_place(namer->variables[source.root_set], source.variable);
    if (!line.file)
        return;
    char *path = line.folder ? concat(line.folder, "/", line.file, NULL) : xstrdup(line.file);
    root->file = profile_text(namer->profile, path);
    root->line = line.number;
    free(path);
}

void root_namer_free(struct root_namer *namer)
{
    for (size_t i = 0; i < namer->graph->root_sets.count; i++)
        variables_close(namer->variables[i]);
    free(namer->variables);
    id_map_free(&namer->ids);
    array_free(&namer->sources);
    free(namer);
}
