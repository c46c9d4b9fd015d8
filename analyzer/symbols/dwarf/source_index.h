/* Lines and inlined calls, from DWARF. Each compilation unit, and each function in it, is walked
 * when an address first falls there, and never again. */
#pragma once

#include <elfutils/libdw.h>

#include "analyzer/symbols/address_ranges.h"
#include "analyzer/symbols/elf_file.h"

/* The texts belong to the Dwarf, and each may be NULL. */
struct source_line {
    const char *folder; /* Set when `file` is relative to it. */
    const char *file;
    uint32_t number;
};

struct source_location {
    const char *function; /* A symbol, or an inlined function's bare name; or NULL. */
    struct source_line line;
    Dwarf_Die entry; /* What the function's copies share, for source_index_define(); or zeroed. */
};

enum source_language { LANGUAGE_UNKNOWN, LANGUAGE_ADA, LANGUAGE_RUST, LANGUAGE_OTHER };

struct source_locations {
    ARRAY(struct source_location) list; /* Inlined functions, innermost first; then the real one. */
    enum source_language language;
    bool is_optimized;        /* Told only of Rust. */
    const char *line_problem; /* Why the line table there cannot be read; or NULL. */
};

/* The file's Dwarf must be open, and outlive the index. */
struct source_index *source_index_new(const struct elf_file *file);
void source_index_free(struct source_index *index);

/* Appends nothing for an address that the debug information does not cover. */
void source_index_find(struct source_index *index, uint64_t address,
                       struct source_locations *places);

/* Returns the entry's definition_name(), which the caller frees; or NULL. */
char *source_index_qualify(struct source_index *index, Dwarf_Die *entry);

/* Returns the entry's definition_full_name(), which the caller frees. */
char *source_index_full_name(struct source_index *index, const Dwarf_Die *entry);

/* Where the function is defined, if other files may use its name too; else zeroed. */
struct source_line source_index_define(struct source_index *index, Dwarf_Die *entry);

/* Where any entry is declared; or zeroed. */
struct source_line source_index_declare(struct source_index *index, Dwarf_Die *entry);

/* Adds the code of every inlined call whose function's bare name passes the test. */
typedef bool name_test(const char *name, const void *context);
void source_index_list_inlined(struct source_index *index, name_test *test, const void *context,
                               struct address_ranges *ranges);

/* The lines of code that the linker dropped (--gc-sections, or a second copy of an inline
 * function). They stay in the line table, starting at address 0. libdw sorts all rows by address,
 * so those of a long function would mix with the rows of live code. */

/* Moves them far above all code, in our own mapping of the section. Call it before libdw first
 * reads the unit's table. `lines` is .debug_line, or NULL. */
void dropped_lines_put_aside(Elf_Data *lines, Dwarf_Die *unit);
