#include "analyzer/symbols/dwarf/source_index.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/symbols/dwarf/definitions.h"
#include "analyzer/symbols/dwarf/unit_code.h"

struct unit {
    Dwarf_Die die; /* Has the line table. */
    const char *folder;
    struct unit_code code;
    bool is_judged; /* By is_optimized(). */
    int parameters_in_frames;
};

struct source_index {
    Dwarf *dwarf;
    Elf_Data *line_section;
    struct id_map prepared_units;
    struct scope_finder scopes;
    bool all_units_listed;
    ARRAY(Dwarf_Off) unit_offsets;
    struct address_ranges unit_ranges; /* Ids index unit_offsets. */
    struct id_map unit_by_offset;
    ARRAY(struct unit) units;
};

struct source_index *source_index_new(const struct elf_file *file)
{
    struct source_index *index = xcalloc(1, sizeof *index);
    index->dwarf = file->dwarf;
    Elf_Scn *lines = elf_file_section(file, ".debug_line");
    index->line_section = elf_getdata(lines ? lines : elf_file_section(file, ".zdebug_line"), NULL);
    Dwarf_Aranges *table;
    size_t count;
    if (dwarf_getaranges(file->dwarf, &table, &count) != 0)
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

static void prepare_lines(struct source_index *index, Dwarf_Die *unit)
{
    uint32_t fresh = (uint32_t)index->prepared_units.count;
    if (dwarf_cu_getdwarf(unit->cu) == index->dwarf &&
        id_map_intern(&index->prepared_units, dwarf_dieoffset(unit), fresh) == fresh)
        dropped_lines_put_aside(index->line_section, unit);
}

static struct unit *find_unit(struct source_index *index, uint64_t address)
{
    const struct numbered_range *range = address_ranges_find(&index->unit_ranges, address);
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
        dwarf_cu_info(unit.die.cu, NULL, &type, NULL, &unit.code.contents, NULL, NULL, NULL) != 0)
        return NULL;
    if (type != DW_UT_skeleton || !unit.code.contents.addr)
        unit.code.contents = unit.die;
    prepare_lines(index, &unit.die);
    unit.folder = entry_text(&unit.die, DW_AT_comp_dir);
    id = id_map_intern(&index->unit_by_offset, offset, (uint32_t)index->units.count);
    array_push(&index->units, unit);
    return &index->units.items[id];
}

/* libdw has already joined the unit's folder to the files that lie directly in it. */
static struct source_line line_in(const char *folder, const char *file, Dwarf_Word number)
{
    struct source_line line = {.file = file, .number = (uint32_t)number};
    size_t length = folder ? strlen(folder) : 0;
    if (file && file[0] != '/' && length > 0 &&
        (strncmp(file, folder, length) != 0 || file[length] != '/'))
        line.folder = folder;
    return line;
}

static struct source_line line_of_address(struct unit *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (!row || dwarf_lineno(row, &number) != 0)
        return (struct source_line){0};
    return line_in(unit->folder, dwarf_linesrc(row, NULL, NULL), (Dwarf_Word)number);
}

/* Not dwarf_decl_file(), whose older versions take clang's file 0 for none. */
static struct source_line line_in_numbered_file(Dwarf_Die *unit, const char *folder,
                                                Dwarf_Attribute *file, Dwarf_Word number)
{
    Dwarf_Files *files;
    size_t file_count;
    Dwarf_Word file_id;
    if (dwarf_formudata(file, &file_id) != 0 || dwarf_getsrcfiles(unit, &files, &file_count) != 0 ||
        file_id >= file_count)
        return (struct source_line){0};
    return line_in(folder, dwarf_filesrc(files, file_id, NULL, NULL), number);
}

static struct source_line line_of_call(struct unit *unit, Dwarf_Die *call)
{
    Dwarf_Attribute file;
    return line_in_numbered_file(&unit->die, unit->folder, dwarf_attr(call, DW_AT_call_file, &file),
                                 entry_number(call, DW_AT_call_line));
}

static struct source_line line_of_attribute(struct source_index *index, Dwarf_Attribute *file,
                                            Dwarf_Word number)
{
    Dwarf_Die unit;
    Dwarf_Die skeleton;
    uint8_t type;
    if (dwarf_cu_info(file->cu, NULL, &type, &unit, &skeleton, NULL, NULL, NULL) != 0)
        return (struct source_line){0};
    if (type == DW_UT_split_compile && skeleton.addr)
        unit = skeleton;
    prepare_lines(index,
                  &unit); /* The definition's compilation unit may differ from that of the code. */
    return line_in_numbered_file(&unit, entry_text(&unit, DW_AT_comp_dir), file, number);
}

struct source_line source_index_define(struct source_index *index, Dwarf_Die *entry)
{
    Dwarf_Attribute file;
    Dwarf_Word number;
    return definition_place(&index->scopes, entry, &file, &number)
               ? line_of_attribute(index, &file, number)
               : (struct source_line){0};
}

struct source_line source_index_declare(struct source_index *index, Dwarf_Die *entry)
{
    Dwarf_Attribute file;
    return entry_attribute(entry, DW_AT_decl_file, &file)
               ? line_of_attribute(index, &file, entry_number(entry, DW_AT_decl_line))
               : (struct source_line){0};
}

char *source_index_qualify(struct source_index *index, Dwarf_Die *entry)
{
    return definition_name(&index->scopes, entry);
}

char *source_index_full_name(struct source_index *index, const Dwarf_Die *entry)
{
    return definition_full_name(&index->scopes, entry);
}

/* How many more of the function's parameters stay in its frame than lie elsewhere. */
static int parameters_in_frame(Dwarf_Die *function)
{
    Dwarf_Die child;
    int lead = 0;
    for (int end = dwarf_child(function, &child); !end; end = dwarf_siblingof(&child, &child)) {
        Dwarf_Attribute location;
        Dwarf_Op *operations;
        size_t count;
        if (dwarf_tag(&child) == DW_TAG_formal_parameter &&
            dwarf_attr(&child, DW_AT_location, &location))
            lead += dwarf_getlocation(&location, &operations, &count) == 0 && count > 0 &&
                            operations->atom == DW_OP_fbreg
                        ? 1
                        : -1;
    }
    return lead;
}

/* rustc does not record its flags, but code that was not optimized keeps its parameters in its
 * frames. */
static bool is_optimized(struct unit *unit)
{
    enum { FUNCTIONS_ASKED = 64 };
    for (size_t i = 0; !unit->is_judged && i < unit->code.functions.count && i < FUNCTIONS_ASKED;
         i++)
        unit->parameters_in_frames += parameters_in_frame(&unit->code.functions.items[i].die);
    unit->is_judged = true;
    return unit->parameters_in_frames <= 0;
}

static Dwarf_Die origin_of(Dwarf_Die copy)
{
    if (dwarf_hasattr(&copy, DW_AT_abstract_origin))
        entry_follow(&copy);
    return copy;
}

static enum source_language language_of(struct unit *unit)
{
    int language = dwarf_srclang(&unit->code.contents);
    if (language < 0)
        return LANGUAGE_UNKNOWN;
    if (language == DW_LANG_Rust)
        return LANGUAGE_RUST;
    return language == DW_LANG_Ada83 || language == DW_LANG_Ada95 ? LANGUAGE_ADA : LANGUAGE_OTHER;
}

void source_index_find(struct source_index *index, uint64_t address,
                       struct source_locations *places)
{
    struct unit *unit = find_unit(index, address);
    if (!unit)
        return;
    places->language = language_of(unit);
    struct source_location place = {.line = line_of_address(unit, address)};
    Dwarf_Lines *lines;
    size_t line_count;
    if (!place.line.file && dwarf_hasattr(&unit->die, DW_AT_stmt_list) &&
        dwarf_getsrclines(&unit->die, &lines, &line_count) != 0)
        places->line_problem = dwarf_errmsg(-1);
    struct function_body *function = unit_code_find_function(&unit->code, address);
    places->is_optimized = places->language == LANGUAGE_RUST && function && is_optimized(unit);
    if (function) {
        for (uint32_t id = function_body_find_call(function, address); id != NO_ID;) {
            struct inlined_call *call = &function->calls.items[id];
            place.function = entry_text(&call->die, DW_AT_name);
            place.entry = origin_of(call->die);
            array_push(&places->list, place);
            place.line = line_of_call(unit, &call->die);
            id = call->caller;
        }
        place.entry = origin_of(function->die);
        place.function = entry_text(&function->die, DW_AT_linkage_name);
        if (!place.function)
            place.function = entry_text(&function->die, DW_AT_name);
    }
    if (function || place.line.file)
        array_push(&places->list, place);
}

static void list_inlined_below(Dwarf_Die *unit, name_test *test, const void *context,
                               struct address_ranges *ranges)
{
    ARRAY(Dwarf_Die) parents = {0};
    array_push(&parents, *unit);
    while (parents.count > 0) {
        Dwarf_Die die;
        for (int end = dwarf_child(&parents.items[--parents.count], &die); !end;
             end = dwarf_siblingof(&die, &die)) {
            const char *name =
                dwarf_tag(&die) == DW_TAG_inlined_subroutine ? entry_text(&die, DW_AT_name) : NULL;
            if (name && test(name, context))
                add_code_ranges(ranges, &die, 0);
            if (dwarf_haschildren(&die) > 0)
                array_push(&parents, die);
        }
    }
    array_free(&parents);
}

void source_index_list_inlined(struct source_index *index, name_test *test, const void *context,
                               struct address_ranges *ranges)
{
    Dwarf_Die unit;
    Dwarf_Die split;
    uint8_t type;
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(index->dwarf, cu, &cu, NULL, &type, &unit, &split) == 0;)
        if (unit.addr)
            list_inlined_below(type == DW_UT_skeleton && split.addr ? &split : &unit, test, context,
                               ranges);
}

void source_index_free(struct source_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->units.count; i++)
        unit_code_free(&index->units.items[i].code);
    array_free(&index->units);
    id_map_free(&index->unit_by_offset);
    id_map_free(&index->prepared_units);
    scope_finder_free(&index->scopes);
    address_ranges_free(&index->unit_ranges);
    array_free(&index->unit_offsets);
    free(index);
}

void dropped_lines_put_aside(Elf_Data *lines, Dwarf_Die *unit)
{
    /* An extended opcode of 9 bytes, whose last 8 are the address 0. */
    static const char start_at_zero[11] = {0, 9, DW_LNE_set_address};
    const uint64_t far_away = UINT64_C(1) << 62;
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (!lines || !lines->d_buf ||
        dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
        offset > lines->d_size || lines->d_size - offset < sizeof start_at_zero + 1)
        return;
    char *at = (char *)lines->d_buf + offset;
    uint32_t short_length;
    memcpy(&short_length, at, sizeof short_length);
    at += sizeof short_length;
    uint64_t length = short_length;
    if (short_length == DWARF3_LENGTH_64_BIT) {
        memcpy(&length, at, sizeof length);
        at += sizeof length;
    }
    size_t left = lines->d_size - (size_t)(at - (char *)lines->d_buf);
    const char *end = at + (length < left ? length : left);
    while ((at = memmem(at, (size_t)(end - at), start_at_zero, sizeof start_at_zero))) {
        at += sizeof start_at_zero;
        memcpy(at - sizeof far_away, &far_away, sizeof far_away);
    }
}
