/* The library's part in an inspection of the heap, which another process carries out. */
#pragma once

#include "preload/os/basics.h"

/* Tells a new recording where the tables are. */
void inspection_make_possible(void);

enum inspection_purpose {
    INSPECT_AT_EXIT,
    INSPECT_FOR_PROFILE, /* Now, in place of that. */
    INSPECT_FOR_PROGRAM, /* Only to tell it: inspection_run then gives true if blocks are lost. */
};

/* Under --leak-check, has the command look at the heap, and waits for it. The first frames from
 * `frame` outwards, up to `libc_frames` of libc's, are those of exit itself. */
bool inspection_run(enum inspection_purpose purpose, hook_frame frame, unsigned libc_frames);

/* True once the inspection for the profile has been made. No other takes its place. */
bool inspection_is_done(void);
