/* The recording's file. It is sparse, and is lengthened by name as it fills. */
#pragma once

#include "preload/store/owner.h"

/* Moves the recording into a file, along with the ancestors' stacks. The caller holds the lock, and
 * no other thread may be recording. Returns 0 or an errno. */
int file_create(void);

/* Has file_create take over this empty file, whose name is out of reach. */
void file_give(int descriptor);

bool file_exists(void);

/* Empty before file_create. */
const char *file_path(void);

void file_unlink(void);

/* Gives the file its greatest length now, before chroot, setuid or a sandbox makes that impossible.
 */
void file_lengthen_for_good(void);
