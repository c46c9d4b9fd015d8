#include "analyzer/model/python_frames.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/base/text_set.h"

struct frame python_frame_new(struct profile *profile, struct location location)
{
    uint64_t hash = text_hash(text_hash(location.line, location.function), location.file);
    uint64_t address = PYTHON_ADDRESS | number_hash(hash, location.defining_line) % PYTHON_ADDRESS;
    array_push(&profile->locations, location);
    return (struct frame){
        FRAME_CODE, NO_ID, address, address, (uint32_t)profile->locations.count - 1, 1};
}

bool profile_has_python_frames(const struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++)
        if (frame_is_python(&profile->frames.items[i]))
            return true;
    return false;
}

static bool is_interpreter_module(const char *path)
{
    static const char pattern[] =
        "@(python|?(lib)@(python|pypy)[23]*([0-9.])*([dmtu])?(-c|-dbg)?(.so*)|platform-python*)";
    return path && fnmatch(pattern, lbasename(path), FNM_EXTMATCH) == 0;
}

/* A C++ name has parameters or scopes, and may well be the user's. */
bool is_python_interpreter(const char *module, const char *function)
{
    return is_interpreter_module(module) ||
           (function && !strpbrk(function, "(:") && fnmatch("PyInit_*", function, 0) != 0 &&
            fnmatch("@(_Py*|Py_*|Py@(Mem|Object|Eval|Run|Vectorcall)_*)", function, FNM_EXTMATCH) ==
                0);
}

static const char *outermost_function(const struct profile *profile, const struct frame *frame)
{
    return frame->location_count
               ? profile->locations.items[frame->first_location + frame->location_count - 1]
                     .function
               : NULL;
}

bool frame_is_python_interpreter(const struct profile *profile, const struct frame *frame)
{
    return frame->kind == FRAME_CODE && !frame_is_python(frame) &&
           is_python_interpreter(
               frame->module == NO_ID ? NULL : profile->modules.items[frame->module].path,
               outermost_function(profile, frame));
}

bool profile_ran_python(const struct profile *profile)
{
    for (size_t i = 0; i < profile->modules.count; i++)
        if (is_interpreter_module(profile->modules.items[i].path))
            return true;
    for (size_t i = 0; i < profile->frames.count; i++) {
        const char *function = outermost_function(profile, &profile->frames.items[i]);
        if (function && strcmp(function, "_PyEval_EvalFrameDefault") == 0)
            return true;
    }
    return false;
}
