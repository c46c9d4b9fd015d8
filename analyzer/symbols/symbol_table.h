/* The function symbols of one program or library, sorted once. A zeroed one is empty. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>

#include "analyzer/base/text_set.h"
#include "analyzer/symbols/address_ranges.h"
#include "analyzer/symbols/elf_file.h"

struct symbol_table {
    struct address_ranges functions; /* Ids index `names`. */
    ARRAY(const char *) names;       /* These point into the files, or into `copies`. */
    struct text_set copies;
    bool uses_ada_runtime;
};

/* Reads the full table of either file if there is one, else the exported symbols and those of
 * .gnu_debugdata. Either file may be NULL, and both must outlive the table. */
void symbol_table_read(struct symbol_table *table, const struct elf_file *binary,
                       const struct elf_file *debug);

void symbol_table_read_exports(struct symbol_table *table, const struct elf_file *binary);

/* Returns the symbol that covers the address, chosen among aliases as Valgrind does; or NULL. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);

/* True if functions of different names share the code there, as a linker's --icf makes them. */
bool symbol_table_is_folded(const struct symbol_table *table, uint64_t address);

void symbol_table_free(struct symbol_table *table);

/* A callback that keeps libdwfl from searching for debug files, which is debug_files.c's job. */
int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                       const char *path, const char *link, GElf_Word checksum, char **found);

/* Symbols as their authors wrote them: C++, Rust and Ada. */

/* Returns NULL for a name that is not mangled; else the caller frees the result. An Ada symbol
 * looks like a C one, so the caller must say which it is. A version ("@@V1") is kept. */
char *demangle(const char *symbol, bool is_ada);

/* Rust's older symbols call every closure "{{closure}}", whereas DWARF numbers them. Returns the
 * name with DWARF's in place of that ending, which the caller frees; or NULL if it has none. */
char *number_closure(const char *name, const char *dwarf_name);
