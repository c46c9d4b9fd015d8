#include "analyzer/symbols/dwarf/unit_code.h"

#include <dwarf.h>

bool entry_follow(Dwarf_Die *entry)
{
    Dwarf_Attribute link;
    Dwarf_Die target;
    if (!dwarf_attr(entry, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(entry, DW_AT_specification, &link))
        return false;
    /* The DWARF 5 form and the GNU form mean the same, but libdw 0.192 follows only GNU's into the
     * file that dwz shares. That is also why dwarf_attr_integrate() and dwarf_diename() will not
     * do. */
    if (link.form == DW_FORM_ref_sup4)
        link.form = DW_FORM_GNU_ref_alt;
    if (!dwarf_formref_die(&link, &target))
        return false;
    *entry = target;
    return true;
}

Dwarf_Attribute *entry_attribute(const Dwarf_Die *entry, unsigned name, Dwarf_Attribute *attribute)
{
    Dwarf_Die at = *entry;
    for (int step = 0; !dwarf_attr(&at, name, attribute); step++)
        if (step == ENTRY_MAX_STEPS || !entry_follow(&at))
            return NULL;
    return attribute;
}

const char *entry_text(const Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(entry_attribute(entry, name, &attribute));
}

Dwarf_Word entry_number(const Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(entry_attribute(entry, name, &attribute), &number) == 0 ? number : 0;
}

/* Far above what compilers emit; it keeps a damaged file from using up the stack. */
enum { MAX_NESTING = 2000 };

bool add_code_ranges(struct address_ranges *ranges, Dwarf_Die *die, size_t id)
{
    size_t before = ranges->list.count;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        address_ranges_add(ranges, start, end, (uint32_t)id);
    return ranges->list.count > before;
}

static void collect_functions(struct unit_code *unit, Dwarf_Die *parent, int nesting)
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

void unit_code_free(struct unit_code *unit)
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
struct function_body *unit_code_find_function(struct unit_code *unit, uint64_t address)
{
    for (;;) {
        const struct numbered_range *range = address_ranges_find(&unit->function_ranges, address);
        if (range)
            return &unit->functions.items[range->id];
        if (unit->walked == WALK_EVERYTHING)
            return NULL;
        unit_code_free(unit);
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

uint32_t function_body_find_call(struct function_body *function, uint64_t address)
{
    if (!function->walked) {
        collect_inlined_calls(function, &function->die, NO_ID, 0);
        address_ranges_sort(&function->call_ranges);
        function->walked = true;
    }
    const struct numbered_range *range = address_ranges_find(&function->call_ranges, address);
    return range ? range->id : NO_ID;
}
