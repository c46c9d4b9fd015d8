/* Finds the allocators in a program or library, and plans their patches (include/patches.h). */
#pragma once

#include "analyzer/symbols/module_files.h"
#include "patches.h"

struct planning {
    struct patch_plan *plan;
    /* The code that holds the patched functions' locks, or calls what does: those functions, and
     * all that they jump on to. Biased, as the patches are. */
    struct address_ranges entered;
    bool hooks_python; /* Under --python, CPython's allocator is followed through its own API. */
    bool is_attaching;
};

enum module_role {
    ROLE_PROGRAM,   /* All its allocators are wanted; their symbols may be in a debug file. */
    ROLE_ALLOCATOR, /* The library whose malloc the program uses. */
    ROLE_LIBRARY,   /* Any other: only a well-known allocator inside it is wanted. */
};

/* Adds nothing if it has none, and says in the plan's `problem` why one cannot be patched. */
void plan_patches(struct planning *planning, struct module_files *files, uint64_t bias,
                  enum module_role role);

/* Each well-known allocator calls madvise, which few other libraries do. */
bool library_may_hold_allocator(const struct elf_file *file);

/* False if planning would find nothing by this file's symbols, which is much quicker to tell. */
bool may_hold_allocator(const struct elf_file *file);
