/* Which frames are Python's, and which are its interpreter's. */
#pragma once

#include "analyzer/model/profile.h"

/* The code of the warning that --python could not read the interpreter. */
#define PYTHON_UNSUPPORTED "python_unsupported"

/* A Python frame is code with one location and no module. In place of an address it has a hash of
 * that location, above this bit, where no code lies. So a Massif file tells such frames too. */
#define PYTHON_ADDRESS (UINT64_C(1) << 52)

static inline bool frame_is_python(const struct frame *frame)
{
    return frame->kind == FRAME_CODE && frame->module == NO_ID && frame->location_count == 1 &&
           frame->offset / PYTHON_ADDRESS == 1;
}

/* Appends the location to the profile, whose texts it must have, and returns its frame. */
struct frame python_frame_new(struct profile *profile, struct location location);

bool profile_has_python_frames(const struct profile *profile);

/* The module that holds CPython's evaluation loop, whatever its file is called. */
struct python_interpreter {
    const char *module;  /* Its path, or NULL. */
    bool has_usual_name; /* Such as "python3.12": then all of it is Python's. */
    bool is_standalone; /* It is a library, or Python's own program: not a host's with Python linked
                               in. */
};

struct python_interpreter profile_python_interpreter(const struct profile *profile);

/* True for the interpreter's code. The module's path, the function and its file may each be NULL.
 */
bool is_python_interpreter(struct python_interpreter interpreter, const char *module,
                           const char *function, const char *file);

/* Sets the flag, by frame, of the interpreter's own frames. */
void flag_python_interpreter_frames(const struct profile *profile, bool *flags);

/* A greenlet's native stack lies on top of what its starter's once was, which is later overwritten.
 * This makes its stacks begin at its entry, inside any regions. The frames must have been named. */
void profile_detach_greenlets(struct profile *profile);

/* True if some stack passes through an interpreter. */
bool profile_ran_python(const struct profile *profile);
