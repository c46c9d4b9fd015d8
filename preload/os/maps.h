/* The process's mappings, as the kernel lists them. */
#pragma once

#include <linux/limits.h>

#include "preload/os/basics.h"

struct listed_mapping {
    struct address_range range;
    uint64_t inode;
};

/* Calls `visit` for each, lowest first, until it returns false. False if they cannot be read. */
bool maps_visit(bool (*visit)(struct listed_mapping mapping, void *context), void *context);

/* The one that starts at the address. Its range ends at 0 if that cannot be found out. */
struct listed_mapping maps_find(uintptr_t start);

/* Tells a loaded file from another that has since taken its name: the inode of the file whose
 * mapping starts at the address, or 0 if that cannot be found out. */
uint64_t maps_inode(uintptr_t start);

/* Where that file is, or last was. False if that cannot be found out. */
bool maps_path(uintptr_t start, char path[PATH_MAX]);
