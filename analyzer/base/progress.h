/* One line on a terminal's stderr, for work that has taken over a second. */
#pragma once

#include <stdint.h>

void progress_begin(void);

/* Cheap enough to call a few thousand times a second. */
void progress_show(const char *doing, uint64_t done, uint64_t whole);

/* Wipes the line. */
void progress_end(void);
