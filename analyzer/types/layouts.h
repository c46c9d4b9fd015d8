/* Where a type's pointers lie, and what they point to, from DWARF. Each type is read when it is
 * first needed. Ids are NO_ID for a type that is not known. */
#pragma once

#include "analyzer/symbols/module_files.h"

enum layout_kind {
    LAYOUT_OPAQUE, /* A union, or anything else that tells nothing of its contents. */
    LAYOUT_SCALAR,
    LAYOUT_POINTER,
    LAYOUT_ARRAY,
    LAYOUT_STRUCT,
};

struct layout_facts {
    enum layout_kind kind;
    const char *name; /* Or NULL. Equal names have one address. */
    int64_t bytes;    /* Positive, except of an array with no bound. */
    bool is_library;  /* It is the standard library's, whose fields mean nothing to its users. */
    bool is_flexible; /* It ends in an array that is as long as its block allows. */
    bool is_linked;   /* It points to its own kind, as a node or a common header does. */
};

enum slot_kind { SLOT_UNKNOWN, SLOT_DATA, SLOT_POINTER };

/* What lies at one offset of a type. */
struct slot {
    enum slot_kind kind;
    uint32_t target;
    const char *owner, *member; /* The innermost field of the program's own around it; or NULL. */
};

struct layouts *layouts_new(void);
void layouts_free(struct layouts *layouts);

uint32_t layouts_add(struct layouts *layouts, struct module_files *files, Dwarf_Die type);

/* The first call for a module, of this or the next, walks its debug information. */
uint32_t layouts_find_class(struct layouts *layouts, struct module_files *files, const char *name);

/* True if a struct of this size has the type as its first member or base. */
bool layouts_begins_another(struct layouts *layouts, uint32_t id, uint64_t bytes);

struct layout_facts layouts_facts(struct layouts *layouts, uint32_t id);

/* An offset past the type's end lies in its flexible array, or else in the next of an array. */
struct slot layouts_slot(struct layouts *layouts, uint32_t id, uint64_t offset);
