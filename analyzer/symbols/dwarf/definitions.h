/* What tells a function from its namesakes: its qualified name, and where it is defined. */
#pragma once

#include <elfutils/libdw.h>

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"

/* The entries directly inside one entry, in order. */
struct dwarf_children {
    ARRAY(Dwarf_Die) list;
};

/* DWARF leads from a scope to its contents only, so the way back is searched for, in lists that are
 * made once. A zeroed one is empty. */
struct scope_finder {
    struct id_map list_by_parent;
    ARRAY(struct dwarf_children) lists;
};

void scope_finder_free(struct scope_finder *finder);

/* Returns the linkage name, or where the compiler gives none, a name made of the scopes around the
 * function, such as "shop::fill::{lambda#2}::operator()". The C++ library's are made that way too,
 * with "<>" for template arguments. NULL if the bare name says all. The caller frees it. */
char *definition_name(struct scope_finder *finder, Dwarf_Die *function);

/* Any entry's name with its scopes, and all their template arguments. The caller frees it. */
char *definition_full_name(struct scope_finder *finder, const Dwarf_Die *entry);

/* Finds the DW_AT_decl_file and the line of a function whose name other files may use too. False
 * for all others. */
bool definition_place(struct scope_finder *finder, Dwarf_Die *function, Dwarf_Attribute *file,
                      Dwarf_Word *line);
