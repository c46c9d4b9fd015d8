#include "analyzer/symbols/dwarf/entries.h"

#include <dwarf.h>

bool entry_follow(Dwarf_Die *entry)
{
    Dwarf_Attribute link;
    Dwarf_Die target;
    if (!dwarf_attr(entry, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(entry, DW_AT_specification, &link))
        return false;
    /* The forms are twins, but libdw 0.192 follows only GNU's into the file that dwz shares. That
     * is also why dwarf_attr_integrate() and dwarf_diename() will not do. */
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
