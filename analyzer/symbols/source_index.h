/* Lines and inlined calls, from DWARF. Each compilation unit, and each function in it, is walked
 * when an address first falls there, and never again. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "analyzer/base/array.h"

/* The texts belong to the Dwarf, and each may be NULL. */
struct source_place {
    const char *function;
    const char *folder; /* Set when `file` is relative to it. */
    const char *file;
    uint32_t line;
};

enum source_language { LANGUAGE_UNKNOWN, LANGUAGE_ADA, LANGUAGE_OTHER };

struct source_places {
    ARRAY(struct source_place) list; /* Inlined functions, innermost first; then the real one. */
    enum source_language language;
};

/* The Dwarf must outlive the index. */
struct source_index *source_index_new(Dwarf *dwarf);
void source_index_free(struct source_index *index);

/* Appends nothing for an address that the debug information does not cover. */
void source_index_find(struct source_index *index, uint64_t address, struct source_places *places);
