/* Has the kernel touch pages on our behalf, so that one that cannot be had is an error, and no
 * signal. Both return 0 or a negative errno. */
#pragma once

#include <stddef.h>

long populate_for_reading(const void *start, size_t size);

/* For a mapped file, the file system finds blocks now. No byte changes. */
long populate_for_writing(void *start, size_t size);
