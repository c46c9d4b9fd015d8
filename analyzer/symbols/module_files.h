/* The files that hold one module's names: the binary, its debug file, and dwz's shared file. */
#pragma once

#include "analyzer/symbols/debug_files.h"
#include "analyzer/symbols/dwarf/source_index.h"
#include "analyzer/symbols/symbol_table.h"

/* What has become of the file that the target loaded. */
enum binary_state { BINARY_SAME, BINARY_CHANGED, BINARY_MISSING, BINARY_UNVERIFIED };

struct module_files {
    enum binary_state state;
    struct elf_file *binary, *debug, *shared; /* Each may be NULL. */
    struct symbol_table symbols;
    struct source_index *sources; /* NULL without DWARF. */
    char *debug_problem;          /* Why debug information that is there is of no use; or NULL. */
};

/* A binary that is not the one that was loaded is left out, but its debug file may still be found
 * by build ID. */
void module_files_open(struct module_files *files, const struct module *module,
                       const struct debug_search *search);
void module_files_close(struct module_files *files);

/* True if one was written to in place, so that its mapping can no longer be trusted. */
bool module_files_overwritten(const struct module_files *files);

/* Replaces `places` with those of the address. Their texts last until the files are closed. */
void module_files_find(struct module_files *files, uint64_t address,
                       struct source_locations *places);
