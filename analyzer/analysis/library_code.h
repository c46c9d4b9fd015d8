/* Tells allocator wrappers and language run-time libraries from the user's own code. */
#pragma once

#include "analyzer/model/functions.h"

/* Judges by the name and the module. `short_text` is short_name() of the function's name. */
bool is_library_function(const struct function *function, const char *short_text);

/* Judges one location by its file, since an inlined function may have no more than a bare name. */
bool is_library_location(const struct location *location, bool inlined);
