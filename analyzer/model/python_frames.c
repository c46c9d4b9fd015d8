#include "analyzer/model/python_frames.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/base/text_set.h"

struct frame python_frame_new(struct profile *profile, struct location location)
{
    uint64_t hash = text_hash(text_hash(location.line, location.function), location.file);
    uint64_t address = PYTHON_ADDRESS | number_hash(hash, location.defining_line) % PYTHON_ADDRESS;
    array_push(&profile->locations, location);
    return (struct frame){
        FRAME_CODE, NO_ID, address, address, (uint32_t)profile->locations.count - 1, 1, NULL};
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
    return path && strstr(lbasename(path), "py") &&
           fnmatch(pattern, lbasename(path), FNM_EXTMATCH) == 0;
}

static struct location outermost_location(const struct profile *profile, const struct frame *frame)
{
    return frame->location_count
               ? profile->locations.items[frame->first_location + frame->location_count - 1]
               : (struct location){0};
}

static const char *module_of(const struct profile *profile, const struct frame *frame)
{
    return frame->module == NO_ID ? NULL : profile->modules.items[frame->module].path;
}

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

struct python_interpreter profile_python_interpreter(const struct profile *profile)
{
    const char *evaluator = NULL, *starter = NULL;
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        const char *function = outermost_location(profile, frame).function;
        if (starts_with(function, "_PyEval_EvalFrame"))
            evaluator = module_of(profile, frame);
        else if (starts_with(function, "Py_") && matches("Py_@(Run|Bytes|Frozen|)Main", function))
            starter = module_of(profile, frame);
    }
    return (struct python_interpreter){
        evaluator, is_interpreter_module(evaluator),
        evaluator && (starter == evaluator || matches("*.so?(.*)", lbasename(evaluator)))};
}

bool is_python_interpreter(struct python_interpreter interpreter, const char *module,
                           const char *function, const char *file)
{
    if (module && module == interpreter.module ? interpreter.has_usual_name
                                               : is_interpreter_module(module))
        return true;
    /* A C++ name has parameters or scopes, and may well be the user's, as a PyInit_ function is. */
    if (function && (strpbrk(function, "(:") || starts_with(function, "PyInit_")))
        return false;
    if (!module || module != interpreter.module)
        return function && starts_with(function + (*function == '_'), "Py") &&
               matches("@(_Py*|Py_*|Py@(Mem|Object|Eval|Run|Vectorcall)_*)", function);
    /* The user's code may be linked into the same file, so fold only what is clearly Python's. */
    return !function || matches("?(_)Py[A-Z_]*", function) ||
           (file ? matches("?(*/)@(Include|Modules|Objects|Parser|Programs|Python)/*", file)
                 : interpreter.is_standalone);
}

void flag_python_interpreter_frames(const struct profile *profile, bool *flags)
{
    struct python_interpreter interpreter = profile_python_interpreter(profile);
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        struct location location = outermost_location(profile, frame);
        flags[i] |= frame->kind == FRAME_CODE && !frame_is_python(frame) &&
                    is_python_interpreter(interpreter, module_of(profile, frame), location.function,
                                          location.file);
    }
}

bool profile_ran_python(const struct profile *profile)
{
    for (size_t i = 0; i < profile->modules.count; i++)
        if (is_interpreter_module(profile->modules.items[i].path))
            return true;
    return profile_python_interpreter(profile).module != NULL;
}

static bool is_greenlet_entry(const struct profile *profile, const struct frame *frame)
{
    for (uint32_t i = 0; i < frame->location_count; i++) {
        const char *function = profile->locations.items[frame->first_location + i].function;
        if (function && strstr(function, "inner_bootstrap"))
            return true;
    }
    return false;
}

void profile_detach_greenlets(struct profile *profile)
{
    uint32_t module = 0;
    while (module < profile->modules.count &&
           !starts_with(lbasename(profile->modules.items[module].path), "_greenlet."))
        module++;
    if (module == profile->modules.count)
        return;
    uint32_t *regions =
        xcalloc(profile->stacks.count, sizeof *regions); /* Each stack's innermost. */
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        struct stack *stack = &profile->stacks.items[i];
        const struct frame *frame = &profile->frames.items[stack->frame];
        regions[i] = frame->kind == FRAME_REGION ? i : regions[stack->caller];
        if (frame->module == module && is_greenlet_entry(profile, frame))
            stack->caller = regions[i];
    }
    free(regions);
}
