#include "analyzer/leaks/stack_names.h"

#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/formats/massif/label.h"
#include "analyzer/symbols/symbol_table.h"
#include "callees.h"

static bool is(const char *name, const char *other)
{
    return name && strcmp(name, other) == 0;
}

/* Up to Valgrind 3.20, memcheck's own `name` hands over to `inner`. The stack then has both, or,
 * if that was a jump, only the inner one. Later versions have `name` alone. */
static const struct handover {
    const char *callee, *name, *inner, *innermost;
} handovers[] = {
    {"posix_memalign", "posix_memalign", "memalign", NULL},
    {"aligned_alloc", "aligned_alloc", "memalign", NULL},
    {"valloc", "valloc", "memalign", NULL},
    {"reallocarray", "reallocarray", "realloc", NULL},
    {REALLOC_OF_NULL, "realloc", "malloc", NULL},
    {REALLOCARRAY_OF_NULL, "reallocarray", "realloc", "malloc"},
};

static void add_allocator(struct stack_names *names, const char *callee)
{
    struct call call = {{callee}, callee, .is_replaced = true};
    for (size_t i = 0; i < sizeof handovers / sizeof *handovers; i++) {
        const struct handover *way = &handovers[i];
        if (!is(callee, way->callee))
            continue;
        array_push(
            &names->calls,
            (struct call){{way->inner, way->innermost}, .is_optional = true, .is_replaced = true});
        call =
            (struct call){{way->name, way->inner, way->innermost}, way->name, .is_replaced = true};
    }
    char *demangled = callee ? demangle(callee, false) : NULL;
    call.qualified = profile_text(names->profile, demangled);
    free(demangled);
    array_push(&names->calls, call);
}

/* memcheck takes a module's name from the kernel, which has followed all links. */
static const char *resolve(struct stack_names *names, uint32_t module)
{
    struct profile *profile = names->profile;
    if (!names->resolved_modules)
        names->resolved_modules = xcalloc(profile->modules.count, sizeof(const char *));
    if (!names->resolved_modules[module]) {
        char *path = lrealpath(profile->modules.items[module].path);
        names->resolved_modules[module] = profile_text(profile, path);
        free(path);
    }
    return names->resolved_modules[module];
}

static void add_function(struct stack_names *names, struct call call, struct location at)
{
    const char *symbol = at.symbol ? at.symbol : at.function;
    call.symbols[0] = symbol;
    call.lacks_symbol = !at.symbol;
    call.function = at.function;
    call.qualified = at.qualified;
    call.file = at.file;
    call.line = at.line;
    if (massif_is_below_main(symbol))
        call.symbols[1] = "(below main)";
    if (is(symbol, "clone3") || is(symbol, "__clone3")) /* Valgrind refuses that system call. */
        call.symbols[1] = "clone";
    /* memcheck replaces an operator new that the program has linked in, with all that it calls. */
    if (symbol && (strncmp(symbol, "_Znwm", 5) == 0 || strncmp(symbol, "_Znam", 5) == 0) &&
        !strstr(symbol, "Pv"))
        for (size_t i = 0; i < names->calls.count; i++)
            names->calls.items[i].is_optional = true;
    array_push(&names->calls, call);

    /* memcheck wraps these, and libc's setenv leaves no frame of its own. */
    const char *wrapper = is(symbol, "__add_to_environ")                 ? "setenv"
                          : is(symbol, "setenv") || is(symbol, "putenv") ? symbol
                                                                         : NULL;
    if (wrapper)
        array_push(&names->calls,
                   (struct call){{wrapper}, .is_optional = true, .is_replaced = true});
}

void stack_names_list(struct stack_names *names, uint32_t stack)
{
    const struct profile *profile = names->profile;
    names->calls.count = 0;
    add_allocator(names, profile_callee(profile, stack));
    for (; stack; stack = profile->stacks.items[stack].caller) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
        if (frame->kind == FRAME_NOTE)
            continue;
        struct call call = {.is_region = frame->kind == FRAME_REGION};
        if (frame->module != NO_ID) {
            call.module = profile->modules.items[frame->module].path;
            call.resolved_module = resolve(names, frame->module);
        }
        if (frame->location_count == 0)
            add_function(names, call, (struct location){0});
        for (uint32_t i = 0; i < frame->location_count; i++)
            add_function(names, call, profile->locations.items[frame->first_location + i]);
    }
    const char *outermost = names->calls.items[names->calls.count - 1].module;
    names->ends_in_loader = outermost && strncmp(lbasename(outermost), "ld-", 3) == 0;
}

void stack_names_free(struct stack_names *names)
{
    free(names->resolved_modules);
    array_free(&names->calls);
}
