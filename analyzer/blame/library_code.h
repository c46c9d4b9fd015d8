/* Tells allocator wrappers and language run-time libraries from the user's own code. */
#pragma once

#include "analyzer/model/functions.h"

/* Judges by the name and the module. `short_text` is short_name() of the function's name. */
bool is_library_function(const struct function *function, const char *short_text);

/* Judges one location by its file, since an inlined function may have no more than a bare name. */
bool is_library_location(const struct location *location, bool inlined);

/* What is not the user's own in a profile with Python frames: the interpreter, the standard
 * library, installed packages, and the shared libraries that came with the system or with Python.
 */

/* Sets the flags, by function, of those. It changes nothing in any other profile. */
void flag_python_library(const struct profile *profile, const struct function_index *index,
                         bool *flags);

/* The run times that generate code: which a profile has, and what in it is not the user's own. */

struct run_time {
    const char *name;
    const char *flags; /* With which it names its code. */
    /* Patterns. */
    const char *core; /* The module by which it is known. */
    const char *modules, *library_names, *library_files;
    const char *interpreter; /* The name of the code that stands for any function not compiled. */
    const char *interpreter_advice;
    bool copies_itself; /* It copies its own code next to what it generates, and names no copy. */
};

/* NULL if no stack passes through one. */
const struct run_time *find_run_time(const struct profile *profile);

/* `module` is a path, or NULL. */
bool is_run_time_core(const struct run_time *run_time, const char *module);

bool is_run_time_interpreter(const struct run_time *run_time, const struct function *function);

/* Sets the flags, by function, of the run time and its library, if it has named any code. Its
 * interpreter stays, or the blame would pass to some compiled caller. */
void flag_run_time_library(const struct profile *profile, const struct function_index *index,
                           bool *flags);
