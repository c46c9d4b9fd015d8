/* What one function of a standard library tells about a block that was allocated beneath it. */
#pragma once

#include "analyzer/base/text_set.h"
#include "analyzer/model/types.h"
#include "analyzer/symbols/dwarf/source_index.h"

enum call_role {
    CALL_FOREIGN,   /* It is no part of the standard library. */
    CALL_LIBRARY,   /* It is, but may allocate anything. */
    CALL_PLUMBING,  /* It only passes a request on. */
    CALL_ALLOCATOR, /* std::allocator<T>::allocate. */
    CALL_CONTAINER, /* A container's own code, if it is the one that called the plumbing. */
    CALL_CREATOR,   /* make_unique, Box::new and the like: it allocates one object itself. */
};

/* The classes that make up one container, such as std::map and its tree. */
enum family {
    FAMILY_NONE,
    FAMILY_VECTOR,
    FAMILY_DEQUE,
    FAMILY_LIST,
    FAMILY_TREE,
    FAMILY_HASH,
    FAMILY_STRING,
    FAMILY_SHARED,
};

struct library_call {
    enum call_role role;
    enum family family;
    /* "std::map" and "int, Order". Either may be NULL. Equal texts have one address. */
    const char *container, *arguments;
    bool is_vague;     /* The class serves several containers, and an outer call may tell which. */
    Dwarf_Die element; /* What the block holds, one or many of; or zeroed. */
};

struct library_call describe_cxx_call(struct source_index *sources, struct source_location *place,
                                      struct text_set *texts);
struct library_call describe_rust_call(struct source_index *sources, struct source_location *place,
                                       struct text_set *texts);
