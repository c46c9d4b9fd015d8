/* A copy of all the library's variables, by which a detach undoes whatever any part has done. */
#pragma once

#include <stdbool.h>

bool globals_are_saved(void);

/* False when memory has run out. */
bool globals_save(void);

/* No other thread may be inside the library. */
void globals_restore(void);

/* Gives the copy's memory back. */
void globals_discard(void);
