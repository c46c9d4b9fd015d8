/* Lays the trampolines of a plan (include/patches.h) near their functions, and writes the jumps. */
#pragma once

#include "callees.h"
#include <stdbool.h>

#include "attachment.h"

/* What a patched function now leads to. */
struct detour {
    void *original; /* The trampoline. */
    const struct patch *patch;
    uint64_t state_bytes, state_mask; /* For xsave; detour_entry.S knows where these lie. */
    bool is_in_library;
    enum callee callee;
};

/* The plan and `laid` must last. False if no executable memory could be had. */
bool patches_lay(const struct patch_plan *plan, struct laid_patches *laid);

/* Has each go through the pointer that `choose` gives, or with NULL through detour_entry. */
void patches_route(void *const *(*choose)(const struct patch *patch));

/* For a process with one thread. False, with no function changed, if its code cannot be written. */
bool patches_write(bool is_on);

/* The patches of one module. */
struct patch_set {
    const struct patch_plan *plan;
    struct laid_patches *laid;
    struct landing *landings[MAX_PATCHES];
};

/* Does all the above, for a library that no thread has entered yet. A set may be used again once
 * its library has gone. */
bool patches_apply_to_library(struct patch_set *set);

/* It keeps all registers, calls detour_taken, which the hooks define, and returns to the caller. */
void detour_entry(void);
