/* What a site's blocks are. A site has a type only if every block of it is known to have that one.
 */
#pragma once

#include <stdint.h>

struct profile;
struct site;

enum type_kind {
    TYPE_OBJECT,    /* One object, or a plain array. */
    TYPE_VECTOR,    /* The storage of std::vector or Vec. */
    TYPE_STRING,    /* The text of std::string or String. */
    TYPE_CONTAINER, /* The nodes or tables of any other container. */
    TYPE_KINDS
};

struct type {
    const char *name; /* As a person would write it. */
    enum type_kind kind;
    int64_t element_bytes; /* Of a vector; else UNMEASURED. */
};

#define UNKNOWN_TYPE_NAME "(unknown)"

/* Returns the number for `site.type`, having added the type if it is new. The name is copied. */
uint32_t profile_add_type(struct profile *profile, struct type type);

/* NULL if it is not known. */
const struct type *site_type(const struct profile *profile, const struct site *site);
