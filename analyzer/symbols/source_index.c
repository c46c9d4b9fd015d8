#include "analyzer/symbols/source_index.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/symbols/address_ranges.h"

/* Far above what compilers emit; it keeps a damaged file from using up the stack. */
enum { MAX_NESTING = 2000 };

struct inlined_call {
    Dwarf_Die die;
    uint32_t caller; /* The inlined call that this one lies in, or NO_ID. */
};

struct function_body {
    Dwarf_Die die;
    bool walked;
    ARRAY(struct inlined_call) calls;
    struct address_ranges call_ranges;
};

enum walk { WALK_NONE, WALK_NAMESPACES, WALK_EVERYTHING };

struct unit {
    Dwarf_Die die;      /* Has the line table. */
    Dwarf_Die contents; /* The same, but for split DWARF, where it lies in the .dwo file. */
    const char *folder;
    enum walk walked;
    ARRAY(struct function_body) functions;
    struct address_ranges function_ranges;
};

struct source_index {
    Dwarf *dwarf;
    bool all_units_listed;
    ARRAY(Dwarf_Off) unit_offsets;
    struct address_ranges unit_ranges; /* Ids index unit_offsets. */
    struct id_map unit_by_offset;
    ARRAY(struct unit) units;
};

/* Returns false if the entry has no code. */
static bool add_code_ranges(struct address_ranges *ranges, Dwarf_Die *die, size_t id)
{
    size_t before = ranges->list.count;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        address_ranges_add(ranges, start, end, (uint32_t)id);
    return ranges->list.count > before;
}

struct source_index *source_index_new(Dwarf *dwarf)
{
    struct source_index *index = xcalloc(1, sizeof *index);
    index->dwarf = dwarf;
    Dwarf_Aranges *table;
    size_t count;
    if (dwarf_getaranges(dwarf, &table, &count) != 0)
        return index;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word length;
        Dwarf_Off offset;
        if (dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &length, &offset) != 0)
            continue;
        address_ranges_add(&index->unit_ranges, start, start + length,
                           (uint32_t)index->unit_offsets.count);
        array_push(&index->unit_offsets, offset);
    }
    address_ranges_sort(&index->unit_ranges);
    return index;
}

/* .debug_aranges is quicker than this, but clang leaves its units out of it. */
static void list_all_units(struct source_index *index)
{
    Dwarf_Die die;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(index->dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
        if (die.addr && add_code_ranges(&index->unit_ranges, &die, index->unit_offsets.count))
            array_push(&index->unit_offsets, dwarf_dieoffset(&die));
    address_ranges_sort(&index->unit_ranges);
    index->all_units_listed = true;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : absent;
}

static struct unit *find_unit(struct source_index *index, uint64_t address)
{
    const struct address_range *range = address_ranges_find(&index->unit_ranges, address);
    if (!range && !index->all_units_listed) {
        list_all_units(index);
        range = address_ranges_find(&index->unit_ranges, address);
    }
    if (!range)
        return NULL;
    Dwarf_Off offset = index->unit_offsets.items[range->id];
    uint32_t id = id_map_get(&index->unit_by_offset, offset);
    if (id != NO_ID)
        return &index->units.items[id];

    struct unit unit = {0};
    uint8_t type;
    if (!dwarf_offdie(index->dwarf, offset, &unit.die) ||
        dwarf_cu_info(unit.die.cu, NULL, &type, NULL, &unit.contents, NULL, NULL, NULL) != 0)
        return NULL;
    if (type != DW_UT_skeleton || !unit.contents.addr)
        unit.contents = unit.die;
    unit.folder = text_attribute(&unit.die, DW_AT_comp_dir);
    id = id_map_intern(&index->unit_by_offset, offset, (uint32_t)index->units.count);
    array_push(&index->units, unit);
    return &index->units.items[id];
}

static void collect_functions(struct unit *unit, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;
    if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram &&
            add_code_ranges(&unit->function_ranges, &die, unit->functions.count))
            array_push(&unit->functions, (struct function_body){.die = die});
        if (unit->walked == WALK_EVERYTHING || tag == DW_TAG_namespace || tag == DW_TAG_module)
            collect_functions(unit, &die, nesting + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void forget_functions(struct unit *unit)
{
    for (size_t i = 0; i < unit->functions.count; i++) {
        array_free(&unit->functions.items[i].calls);
        address_ranges_free(&unit->functions.items[i].call_ranges);
    }
    array_free(&unit->functions);
    address_ranges_free(&unit->function_ranges);
}

/* Types make up most of a unit, and only lambdas and nested functions hide inside other entries,
 * so the whole unit is walked only once its top level has failed. */
static struct function_body *find_function(struct unit *unit, uint64_t address)
{
    for (;;) {
        const struct address_range *range = address_ranges_find(&unit->function_ranges, address);
        if (range)
            return &unit->functions.items[range->id];
        if (unit->walked == WALK_EVERYTHING)
            return NULL;
        forget_functions(unit);
        unit->walked = unit->walked == WALK_NONE ? WALK_NAMESPACES : WALK_EVERYTHING;
        collect_functions(unit, &unit->contents, 0);
        address_ranges_sort(&unit->function_ranges);
    }
}

static void collect_inlined_calls(struct function_body *function, Dwarf_Die *parent,
                                  uint32_t caller, int nesting)
{
    Dwarf_Die die;
    if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_inlined_subroutine) {
            uint32_t id = (uint32_t)function->calls.count;
            add_code_ranges(&function->call_ranges, &die, id);
            array_push(&function->calls, (struct inlined_call){die, caller});
            collect_inlined_calls(function, &die, id, nesting + 1);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                   tag == DW_TAG_catch_block) {
            collect_inlined_calls(function, &die, caller, nesting + 1);
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static uint32_t innermost_inlined_call(struct function_body *function, uint64_t address)
{
    if (!function->walked) {
        collect_inlined_calls(function, &function->die, NO_ID, 0);
        address_ranges_sort(&function->call_ranges);
        function->walked = true;
    }
    const struct address_range *range = address_ranges_find(&function->call_ranges, address);
    return range ? range->id : NO_ID;
}

/* libdw has already joined the unit's folder to the files that lie directly in it. */
static struct source_place place_in(const struct unit *unit, const char *file, Dwarf_Word line)
{
    struct source_place place = {.file = file, .line = (uint32_t)line};
    size_t length = unit->folder ? strlen(unit->folder) : 0;
    if (file && file[0] != '/' && length > 0 &&
        (strncmp(file, unit->folder, length) != 0 || file[length] != '/'))
        place.folder = unit->folder;
    return place;
}

static struct source_place place_of_address(struct unit *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line;
    if (!row || dwarf_lineno(row, &line) != 0)
        return (struct source_place){0};
    return place_in(unit, dwarf_linesrc(row, NULL, NULL), (Dwarf_Word)line);
}

static struct source_place place_of_call(struct unit *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    size_t file_count;
    Dwarf_Word file = number_attribute(call, DW_AT_call_file, UINT64_MAX);
    if (dwarf_getsrcfiles(&unit->die, &files, &file_count) != 0 || file >= file_count)
        return (struct source_place){0};
    return place_in(unit, dwarf_filesrc(files, file, NULL, NULL),
                    number_attribute(call, DW_AT_call_line, 0));
}

static enum source_language language_of(struct unit *unit)
{
    int language = dwarf_srclang(&unit->contents);
    if (language < 0)
        return LANGUAGE_UNKNOWN;
    return language == DW_LANG_Ada83 || language == DW_LANG_Ada95 ? LANGUAGE_ADA : LANGUAGE_OTHER;
}

void source_index_find(struct source_index *index, uint64_t address, struct source_places *places)
{
    struct unit *unit = find_unit(index, address);
    if (!unit)
        return;
    places->language = language_of(unit);
    struct source_place place = place_of_address(unit, address);
    struct function_body *function = find_function(unit, address);
    if (function) {
        for (uint32_t id = innermost_inlined_call(function, address); id != NO_ID;) {
            struct inlined_call *call = &function->calls.items[id];
            place.function = text_attribute(&call->die, DW_AT_name);
            array_push(&places->list, place);
            place = place_of_call(unit, &call->die);
            id = call->caller;
        }
        place.function = text_attribute(&function->die, DW_AT_linkage_name);
        if (!place.function)
            place.function = text_attribute(&function->die, DW_AT_name);
    }
    if (function || place.file)
        array_push(&places->list, place);
}

void source_index_free(struct source_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->units.count; i++)
        forget_functions(&index->units.items[i]);
    array_free(&index->units);
    id_map_free(&index->unit_by_offset);
    address_ranges_free(&index->unit_ranges);
    array_free(&index->unit_offsets);
    free(index);
}
