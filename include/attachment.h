/* What `massline attach` and the library in its target say to each other. The command loads the
 * library from memory, fills in the variable, and makes a thread call the function for each step.
 */
#pragma once

#include "patches.h"

#define ATTACHMENT_VARIABLE "massline_attachment"
#define ATTACHMENT_FUNCTION "massline_attachment_step"

/* The library knows that it was not preloaded by this start of its name. No program spells one so,
 * which keeps the loader from taking a later library for this one. */
#define ATTACHED_LIBRARY_PREFIX "/proc/thread-self/fd/.//"
#define ATTACHED_LIBRARY_MAPPING "/memfd:libmassline.so (deleted)"

enum attachment_step {
    STEP_INITIALIZE,   /* Until this, the command may write only `library_path`. */
    STEP_OPEN_SOCKETS, /* For a target that cannot create the recording itself. */
    STEP_START,        /* After this, the command writes the jumps. */
    /* Once it has taken them out, and all threads stand still outside the library. That is then as
     * it was after the first step. */
    STEP_RELEASE,
    STEP_PREPARE_UNLOAD, /* If the first start has failed. The command then calls dlclose. */
};

enum { ATTACHMENT_PLAN_BYTES = 1 << 16, ATTACHMENT_PATH_BYTES = 4096, MAX_TRAMPOLINE_AREAS = 4 };

/* Where the library has put what the command must know. */
struct laid_patches {
    uint8_t jumps[MAX_PATCHES][JUMP_BYTES]; /* Zeros for an alias. */
    uint64_t areas[MAX_TRAMPOLINE_AREAS], area_bytes;
};

struct attachment {
    /* By the command. */
    char library_path[ATTACHMENT_PATH_BYTES]; /* The name that debuggers are to see. */
    uint64_t rss_bytes, anonymous_bytes;
    struct patch_plan patches;
    char plan[ATTACHMENT_PLAN_BYTES];

    /* By the library. */
    int32_t is_in_use; /* From the first step until the last. */
    int32_t outcome;   /* Of STEP_START: 1, or an errno negated. */
    int32_t has_sockets, sockets[2];
    int64_t
        state_offset; /* From the thread pointer; each thread's is set back to `stand_in_state`. */
    uint64_t stand_in_state, busy_offset;
    struct laid_patches laid;
};
