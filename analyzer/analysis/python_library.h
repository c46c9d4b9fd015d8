/* What is not the user's own in a profile with Python frames: the interpreter, the standard
 * library, installed packages, and the shared libraries that came with the system or with Python.
 */
#pragma once

#include "analyzer/model/functions.h"

/* Sets the flags, by function, of those. It changes nothing in any other profile. */
void flag_python_library(const struct profile *profile, const struct function_index *index,
                         bool *flags);
