/* A copy of all the library's variables, by which a detach undoes whatever any part has done. */
#pragma once

#include <stdbool.h>

bool pristine_is_saved(void);

/* False when memory has run out. */
bool pristine_save(void);

/* No other thread may be inside the library. */
void pristine_restore(void);
