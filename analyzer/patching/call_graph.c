#include "analyzer/patching/call_graph.h"

#include <string.h>

#include "analyzer/base/id_map.h"

enum { LONGEST_STUB = 24, MOST_FUNCTIONS_WALKED = 2000 };

/* Code with no symbol is taken for a stub, which ends at its jump. */
bool call_graph_leads_to(const struct module_files *files, uint64_t start, int depth,
                         branch_test *is_goal, const void *context)
{
    const struct numbered_range *function = address_ranges_find(&files->symbols.functions, start);
    struct instruction instruction;
    for (uint64_t at = start; at < (function ? function->end : start + LONGEST_STUB) &&
                              code_decode(files, at, &instruction);
         at += instruction.size) {
        bool stays =
            function && instruction.target >= function->start && instruction.target < function->end;
        if (instruction.flow != GOES_ON && !stays &&
            (is_goal(files, &instruction, context) ||
             (instruction.target && depth > 0 &&
              call_graph_leads_to(files, instruction.target, depth - 1, is_goal, context))))
            return true;
        if (!function && instruction.flow == JUMPS)
            break;
    }
    return false;
}

struct walk {
    const struct module_files *files;
    ARRAY(struct numbered_range) functions; /* In the order in which they were met. */
    struct id_map met;
    struct id_map stubs; /* 1 for mmap's. Finding an import's name is slow. */
};

static bool imports_mmap(const struct module_files *files, const struct instruction *branch,
                         const void *unused)
{
    (void)unused;
    const char *name = branch->operand ? code_import_at(files, branch->operand) : NULL;
    return name && (strcmp(name, "mmap") == 0 || strcmp(name, "mmap64") == 0);
}

/* False if no function holds the address. */
static bool meet(struct walk *walk, uint64_t address)
{
    const struct numbered_range *function =
        address_ranges_find(&walk->files->symbols.functions, address);
    uint32_t fresh = (uint32_t)walk->functions.count;
    if (function && id_map_intern(&walk->met, function->start, fresh) == fresh)
        array_push(&walk->functions, *function);
    return function != NULL;
}

/* True if the instruction calls mmap. Any function that it leads to is met. */
static bool follow(struct walk *walk, const struct instruction *branch)
{
    uint64_t place = branch->target ? branch->target : branch->operand;
    if (branch->flow == GOES_ON || !place || meet(walk, place))
        return false;
    if (id_map_get(&walk->stubs, place) == NO_ID)
        id_map_intern(&walk->stubs, place,
                      branch->target
                          ? call_graph_leads_to(walk->files, place, 0, imports_mmap, NULL)
                          : imports_mmap(walk->files, branch, NULL));
    return id_map_get(&walk->stubs, place) == 1;
}

void call_graph_find_mappers(const struct module_files *files, uint64_t start,
                             struct address_ranges *mappers)
{
    struct walk walk = {.files = files};
    meet(&walk, start);
    for (size_t i = 0; i < walk.functions.count && i < MOST_FUNCTIONS_WALKED; i++) {
        struct numbered_range function = walk.functions.items[i];
        struct instruction instruction;
        bool maps = false;
        for (uint64_t at = function.start;
             at < function.end && code_decode(files, at, &instruction); at += instruction.size)
            maps |= follow(&walk, &instruction);
        if (maps)
            address_ranges_add(mappers, function.start, function.end, 0);
    }
    array_free(&walk.functions);
    id_map_free(&walk.met);
    id_map_free(&walk.stubs);
}
