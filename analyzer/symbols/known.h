/* What a symbolizer has found out so far. Private to this folder. */
#pragma once

#include "analyzer/base/text_set.h"
#include "analyzer/symbols/module_files.h"

/* One version of one file, wherever and however often it was loaded. */
struct known_module {
    struct module identity;
    struct module_files files;
    struct id_map answer_by_offset;
    struct id_map location_by_function; /* Its keys are addresses in `files`. */
};

struct known_location {
    struct location demangled;
    const char *symbol, *qualified_symbol; /* For --demangle=no. */
};

/* What is known of one address: a run of `locations`. */
struct answer {
    uint32_t first, count;
};

struct symbolizer {
    struct debug_search search;
    ARRAY(struct known_module *) modules;
    struct key_set keys; /* For `module_ids`, and each module's `location_by_function`. */
    struct id_map module_ids;
    struct text_set texts; /* Copies, since a file may be overwritten while it is mapped. */
    ARRAY(struct answer) answers;
    ARRAY(struct known_location) locations;
    struct source_locations scratch;
};

struct known_module *symbolizer_open_module(struct symbolizer *symbolizer,
                                            const struct module *module);
void symbolizer_reopen_if_overwritten(struct symbolizer *symbolizer, struct known_module *module);
struct answer symbolizer_look_up(struct symbolizer *symbolizer, struct known_module *module,
                                 uint64_t offset);
