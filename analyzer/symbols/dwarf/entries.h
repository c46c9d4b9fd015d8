/* The attributes of a DWARF entry, with those that it takes over from the entries that it refers
 * to: a function's code refers to an outline of it, and that to its declaration. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Far above the links and scopes that compilers chain; it ends the loops of a damaged file. */
enum { ENTRY_MAX_STEPS = 64 };

/* Replaces the entry by the one that it refers to. False if there is none. */
bool entry_follow(Dwarf_Die *entry);

/* Fills in and returns `attribute`, or returns NULL. */
Dwarf_Attribute *entry_attribute(const Dwarf_Die *entry, unsigned name, Dwarf_Attribute *attribute);

/* These give NULL and 0 for an attribute that is absent. */
const char *entry_text(const Dwarf_Die *entry, unsigned name);
Dwarf_Word entry_number(const Dwarf_Die *entry, unsigned name);
