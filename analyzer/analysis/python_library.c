#include "analyzer/analysis/python_library.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/model/python_frames.h"

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_installed(const char *path)
{
    return matches("*/lib?(64)/python3@(.|[0-9])*", path) ||
           matches("*/@(site|dist)-packages/*", path) || matches("<frozen *", path);
}

/* The folder of shared libraries that holds the standard library, or NULL. The caller frees it. */
static char *find_library_folder(const struct function_index *index)
{
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        const char *path = function->is_python ? function->file : function->module;
        if (matches("*/lib?(64)/python3.+([0-9])/@(lib-dynload|encodings)/*", path))
            return xstrndup(path, (size_t)(strstr(path, "/python3.") + 1 - path));
    }
    return NULL;
}

static bool is_shipped_library(const char *module, const char *folder)
{
    return matches("?(/usr)/lib?(64)/*.so*", module) ||
           (module && folder && strcmp(folder, "/usr/local/lib/") != 0 &&
            strncmp(module, folder, strlen(folder)) == 0 && matches("*.so*", module));
}

/* Glue is compiled into the user's own module; or is a trampoline, made for -X perf. */
static bool is_glue(const struct function *function)
{
    return matches("*/include/@(python3*|pybind11|nanobind|boost/python)/*", function->file) ||
           matches("?(+([a-z]) )@(pybind11|nanobind|boost::python)::*", function->name) ||
           matches("__Pyx_*", function->name) ||
           (!function->module && matches("py::*", function->name));
}

void flag_python_library(const struct profile *profile, const struct function_index *index,
                         bool *flags)
{
    if (!profile_has_python_frames(profile))
        return;
    char *folder = find_library_folder(index);
    const char *module = NULL;
    bool is_library = false;
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (function->module != module) {
            module = function->module;
            is_library = is_installed(module) || is_shipped_library(module, folder) ||
                         is_python_interpreter(module, NULL);
        }
        if (function->is_python)
            flags[i] |= is_installed(function->file);
        else if (function->kind == FRAME_CODE)
            flags[i] |=
                is_library || is_python_interpreter(NULL, function->name) || is_glue(function);
    }
    free(folder);
}
