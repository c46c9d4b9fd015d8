/* The library's part in an inspection of the heap, which another process carries out. */
#pragma once

#include "preload/os/basics.h"

/* Tells a new recording where the tables are. */
void inspection_make_possible(void);

/* Under --leak-check, has the command look at the heap, and waits for it. The first frames from
 * `frame` outwards, up to `libc_frames` of libc's, are those of exit itself. */
void inspection_at_exit(hook_frame frame, unsigned libc_frames);
