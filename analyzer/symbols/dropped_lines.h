/* The lines of code that the linker dropped (--gc-sections, or a second copy of an inline
 * function). They stay in the line table, starting at address 0. libdw sorts all rows by address,
 * so those of a long function would mix with the rows of live code. */
#pragma once

#include <elfutils/libdw.h>

/* Moves them far above all code, in our own mapping of the section. Call it before libdw first
 * reads the unit's table. `lines` is .debug_line, or NULL. */
void dropped_lines_put_aside(Elf_Data *lines, Dwarf_Die *unit);
