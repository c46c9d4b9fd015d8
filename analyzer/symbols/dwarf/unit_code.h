/* The attributes of a DWARF entry, with those that it takes over from the entries that it refers
 * to: a function's code refers to an outline of it, and that to its declaration. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "analyzer/symbols/address_ranges.h"

/* Far above the links and scopes that compilers chain; it ends the loops of a damaged file. */
enum { ENTRY_MAX_STEPS = 64 };

/* Replaces the entry by the one that it refers to. False if there is none. */
bool entry_follow(Dwarf_Die *entry);

/* Fills in and returns `attribute`, or returns NULL. */
Dwarf_Attribute *entry_attribute(const Dwarf_Die *entry, unsigned name, Dwarf_Attribute *attribute);

/* These give NULL and 0 for an attribute that is absent. */
const char *entry_text(const Dwarf_Die *entry, unsigned name);
Dwarf_Word entry_number(const Dwarf_Die *entry, unsigned name);

/* The functions of one compilation unit and the calls inlined in them, by address. */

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

/* Zero all but `contents` to start. */
struct unit_code {
    Dwarf_Die contents; /* The unit's entry; with split DWARF, the one in the .dwo file. */
    enum walk walked;
    ARRAY(struct function_body) functions;
    struct address_ranges function_ranges;
};

/* Returns false if the entry has no code. */
bool add_code_ranges(struct address_ranges *ranges, Dwarf_Die *die, size_t id);

/* Returns NULL if none covers the address. The result lasts until the next call. */
struct function_body *unit_code_find_function(struct unit_code *unit, uint64_t address);

/* Returns the innermost of `calls` at the address, or NO_ID. */
uint32_t function_body_find_call(struct function_body *function, uint64_t address);

void unit_code_free(struct unit_code *unit);
