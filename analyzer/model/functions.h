/* The profile's functions, raw: no wrapper is folded and no name shortened. An inlined function is
 * a function, and nameless frames are grouped by the code that they lie in. */
#pragma once

#include "analyzer/model/tally.h"

struct function {
    char *name;           /* Qualified where that is known; "libz.so.1+0x4a10" when it has none. */
    const char *spelling; /* What a Massif file may call it, if that differs; else NULL. */
    const char *file;     /* Or NULL. */
    uint32_t line;        /* Of its definition, if other files may use its name too; else 0. */
    const char *module;   /* Its path, or NULL. */
    enum frame_kind kind;
    bool nameless;
    bool is_python;
    bool is_python_interpreter; /* Set only in a profile that has Python's frames. */
};

/* Borrows text from the profile. */
struct function_index {
    ARRAY(struct function) functions;
    /* Each frame's functions: one for each of its locations, or just one if it has none. */
    struct frame_keys by_frame;
};

struct function_index function_index_build(const struct profile *profile);
void function_index_free(struct function_index *index);

/* False for a Massif file and for an older profile, where inlined functions have bare names. */
bool profile_has_qualified_names(const struct profile *profile);

/* Leaves the names that a Massif file would have. False if that changes nothing. */
bool profile_forget_qualified_names(struct profile *profile);

/* In these figures, `value` is growth in bytes a second (growth.h). */
struct function_row {
    const struct function *function;
    struct figures self;  /* Where it is the innermost function. */
    struct figures total; /* With its callees; a recursive function counts once. */
};

struct function_table {
    struct function_index index;
    ARRAY(struct function_row) rows; /* Most bytes at the peak first. */
    int64_t growth_bytes_per_second; /* If UNMEASURED, every row's growth is meaningless. */
};

struct function_table function_table_build(const struct profile *profile);
void function_table_free(struct function_table *table);
