#include "analyzer/types/stack_types.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/symbols/dwarf/unit_code.h"
#include "analyzer/symbols/module_files.h"
#include "analyzer/types/library_calls.h"
#include "analyzer/types/type_names.h"

/* No library is this deep between a container and the allocator, or a container and its user. */
enum { MOST_CALLS = 48 };

/* Stands for an element that cannot be told, as in Rust. */
#define UNKNOWN_ELEMENT "_"

struct call {
    struct source_location place;
    bool is_described;
    struct library_call facts;
};

struct frame_calls {
    bool is_read;
    struct module_files *files;
    uint32_t first, count; /* In `calls`, innermost first. The last is the real function. */
    bool is_rust;
    /* Its code may serve several functions, of which the debug information describes only one. */
    bool may_be_folded;
};

struct typer {
    struct symbolizer *symbolizer;
    const struct profile *profile;
    struct frame_calls *frames;
    ARRAY(struct call) calls;
    struct source_locations scratch;
    struct text_set texts;
};

/* One call of a stack, on the way outwards. Its stack is 0 past the last. */
struct position {
    uint32_t stack, index;
};

/* What a stack tells. */
struct verdict {
    struct library_call call;
    struct module_files *files;
};

static const struct frame_calls *frame_at(struct typer *typer, struct position at)
{
    uint32_t id = typer->profile->stacks.items[at.stack].frame;
    const struct frame *frame = &typer->profile->frames.items[id];
    struct frame_calls *calls = &typer->frames[id];
    if (calls->is_read)
        return calls;
    calls->is_read = true;
    if (frame->kind != FRAME_CODE || frame->module == NO_ID)
        return calls;
    struct source_locations *places = &typer->scratch;
    calls->files =
        symbolizer_module_files(typer->symbolizer, &typer->profile->modules.items[frame->module]);
    module_files_find(calls->files, frame->offset, places);
    calls->first = (uint32_t)typer->calls.count;
    calls->count = (uint32_t)places->list.count;
    calls->is_rust =
        places->language == LANGUAGE_RUST || (calls->count == 1 && places->list.items->function &&
                                              strncmp(places->list.items->function, "_R", 2) == 0);
    /* rustc merges equal functions whenever it optimizes, and keeps no symbol of those that go. */
    calls->may_be_folded = (calls->is_rust && places->is_optimized) ||
                           symbol_table_is_folded(&calls->files->symbols, frame->offset);
    for (size_t i = 0; i < places->list.count; i++)
        array_push(&typer->calls, (struct call){.place = places->list.items[i]});
    return calls;
}

static struct library_call call_at(struct typer *typer, struct position at)
{
    const struct frame_calls *frame = at.stack ? frame_at(typer, at) : NULL;
    if (!frame || at.index >= frame->count || !typer->calls.count)
        return (struct library_call){.role = CALL_FOREIGN};
    struct call *call = &typer->calls.items[frame->first + at.index];
    if (!call->is_described)
        call->facts = (frame->is_rust ? describe_rust_call : describe_cxx_call)(
            frame->files->sources, &call->place, &typer->texts);
    call->is_described = true;
    return call->facts;
}

static const Dwarf_Die *entry_at(struct typer *typer, struct position at)
{
    const struct frame_calls *frame = frame_at(typer, at);
    return &typer->calls.items[frame->first + at.index].place.entry;
}

static struct position outwards(struct typer *typer, struct position at)
{
    return at.index + 1 < frame_at(typer, at)->count
               ? (struct position){at.stack, at.index + 1}
               : (struct position){typer->profile->stacks.items[at.stack].caller, 0};
}

/* True if the outer container has the inner one as an element, or in an element. */
static bool is_nested(const struct library_call *inner, const struct library_call *outer)
{
    size_t length = strlen(inner->arguments);
    for (const char *at = outer->arguments; (at = strstr(at, inner->arguments)); at++)
        if (at > outer->arguments && at[-1] == '<' && at[length] == '>')
            return true;
    return false;
}

static bool have_equal_sizes(const struct library_call *one, const struct library_call *other)
{
    return !one->element.addr || !other->element.addr ||
           type_bytes(one->element) == type_bytes(other->element);
}

/* Goes outwards through the container's own calls. The outer ones know it better: they tell a map
 * from a multimap, and they were not folded with the code of another element. `*at` ends on the
 * call whose arguments stand. */
static struct library_call follow_container(struct typer *typer, struct position *at)
{
    struct library_call known = call_at(typer, *at);
    struct position next = *at;
    for (int step = 0; step < MOST_CALLS; step++) {
        struct library_call outer = call_at(typer, next = outwards(typer, next));
        bool is_of_bytes = !known.arguments || strcmp(known.arguments, "u8") == 0;
        if (outer.family == FAMILY_STRING && known.family == FAMILY_VECTOR && is_of_bytes &&
            frame_at(typer, next)->is_rust)
            return outer;
        if (outer.role != CALL_CONTAINER || outer.family != known.family ||
            known.family == FAMILY_STRING)
            break;
        if (!outer.arguments)
            continue;
        if (known.arguments && outer.arguments != known.arguments) {
            if (next.stack == at->stack || is_nested(&known, &outer) ||
                !have_equal_sizes(&known, &outer))
                break;
            /* Either the code was folded without a trace, or a tail call hides an element's. */
            if (!frame_at(typer, *at)->may_be_folded) {
                known.arguments = UNKNOWN_ELEMENT;
                break;
            }
        }
        if (outer.is_vague && !known.is_vague && known.arguments) {
            outer.container = known.container;
            outer.is_vague = false;
        }
        known = outer;
        *at = next;
    }
    return known;
}

static bool mentions_all(const char *function, const char *arguments)
{
    char *name = tidy_rust_name(function), *list = concat("<", arguments, ">", NULL);
    bool has_all = true;
    for (int i = 0; has_all; i++) {
        char *argument = name_argument(list, i);
        if (!argument)
            break;
        has_all = strstr(name, argument) != NULL;
        free(argument);
    }
    free(list);
    free(name);
    return has_all;
}

/* rustc's merging leaves no trace. So the types in a library's function count only if it was
 * inlined into the program's own code, or if a call that was names them too. */
static bool rust_confirms(struct typer *typer, struct position at, const char *arguments)
{
    uint32_t naming_stack = at.stack;
    for (int step = 0; step < MOST_CALLS && at.stack; step++, at = outwards(typer, at)) {
        if (at.index >= frame_at(typer, at)->count)
            break;
        const Dwarf_Die *entry = entry_at(typer, at);
        const char *name = entry->addr ? entry_text(entry, DW_AT_name) : NULL;
        if (at.stack != naming_stack && name && mentions_all(name, arguments))
            naming_stack = at.stack;
        if (call_at(typer, at).role == CALL_FOREIGN)
            return at.stack == naming_stack;
    }
    return false;
}

static bool arguments_are_certain(struct typer *typer, struct position at, const char *arguments)
{
    const struct frame_calls *frame = frame_at(typer, at);
    if (!frame->may_be_folded)
        return true;
    return frame->is_rust && rust_confirms(typer, at, arguments) &&
           !symbol_table_is_folded(
               &frame->files->symbols,
               typer->profile->frames.items[typer->profile->stacks.items[at.stack].frame].offset);
}

static struct verdict judge_stack(struct typer *typer, uint32_t stack)
{
    struct position at = {stack, 0}, allocator_at = {0};
    struct library_call call = call_at(typer, at), allocator = {.role = CALL_FOREIGN};
    for (int step = 0;
         step < MOST_CALLS && (call.role == CALL_PLUMBING || call.role == CALL_ALLOCATOR); step++) {
        if (call.role == CALL_ALLOCATOR) {
            allocator = call;
            allocator_at = at;
        }
        call = call_at(typer, at = outwards(typer, at));
    }
    /* Without debug information, what was inlined into a function is not known. Only a string's
     * code allocates nothing but its own storage. */
    bool is_told = call.role >= CALL_CONTAINER &&
                   (call.family == FAMILY_STRING ||
                    (entry_at(typer, at)->addr && (call.role == CALL_CREATOR || allocator.role ||
                                                   frame_at(typer, at)->is_rust)));
    if (!is_told) {
        if (!allocator.role)
            return (struct verdict){0};
        call = allocator;
        at = allocator_at;
    } else if (call.role == CALL_CONTAINER) {
        call = follow_container(typer, &at);
    }
    struct verdict verdict = {call, frame_at(typer, at)->files};
    if (allocator.role && !frame_at(typer, allocator_at)->may_be_folded) {
        verdict.call.element = allocator.element;
        verdict.files = frame_at(typer, allocator_at)->files;
    }
    bool needs_arguments = call.family != FAMILY_STRING && call.family != FAMILY_NONE;
    if (call.arguments ? !arguments_are_certain(typer, at, call.arguments) : needs_arguments)
        verdict.call.arguments = UNKNOWN_ELEMENT;
    if (verdict.call.arguments && strcmp(verdict.call.arguments, UNKNOWN_ELEMENT) == 0) {
        verdict.call.element = (Dwarf_Die){0};
        verdict.call.role = call.container ? call.role : CALL_FOREIGN;
    }
    return verdict;
}

static uint32_t add_type(struct profile *profile, const struct library_call *call)
{
    if (!call->role || (!call->container && !call->arguments))
        return 0;
    char *name = !call->container
                     ? concat(call->arguments, call->role == CALL_ALLOCATOR ? "[]" : "", NULL)
                 : call->arguments ? concat(call->container, "<", call->arguments, ">", NULL)
                                   : xstrdup(call->container);
    struct type type = {name, call->role == CALL_CONTAINER ? TYPE_CONTAINER : TYPE_OBJECT,
                        UNMEASURED};
    if (call->family == FAMILY_STRING)
        type.kind = TYPE_STRING;
    if (call->family == FAMILY_VECTOR && strcmp(name, "std::vector<bool>") != 0 &&
        strcmp(call->container, "VecDeque") != 0) {
        type.kind = TYPE_VECTOR;
        type.element_bytes = call->element.addr ? type_bytes(call->element) : UNMEASURED;
    }
    uint32_t number = profile_add_type(profile, type);
    free(name);
    return number;
}

static struct typer typer_start(struct symbolizer *symbolizer, const struct profile *profile)
{
    return (struct typer){symbolizer, profile,
                          .frames = xcalloc(profile->frames.count, sizeof(struct frame_calls))};
}

static void typer_free(struct typer *typer)
{
    free(typer->frames);
    array_free(&typer->calls);
    array_free(&typer->scratch.list);
    text_set_free(&typer->texts);
}

/* The frames that a verdict depends on end with the first that holds any of the program's code. A
 * large profile has far fewer such runs of frames than it has stacks. */
static uint32_t library_prefix(struct typer *typer, struct id_map *prefixes, uint32_t stack)
{
    uint32_t prefix = NO_ID;
    struct position at = {stack, 0};
    for (int step = 0; at.stack && step < 3 * MOST_CALLS; step++, at = outwards(typer, at)) {
        if (at.index == 0)
            prefix = id_map_intern(prefixes,
                                   id_pair(prefix, typer->profile->stacks.items[at.stack].frame),
                                   (uint32_t)prefixes->count);
        if (call_at(typer, at).role == CALL_FOREIGN)
            break;
    }
    return prefix;
}

void stack_types_assign(struct symbolizer *symbolizer, struct profile *profile)
{
    if (profile->settings.pages_as_heap)
        return;
    struct typer typer = typer_start(symbolizer, profile);
    struct id_map prefixes = {0}, types = {0};
    for (uint32_t i = 0, count = profile_heap_sites(profile); i < count; i++) {
        struct site *site = &profile->sites.items[i];
        if (site->type)
            continue;
        uint32_t prefix = library_prefix(&typer, &prefixes, site->stack);
        site->type = id_map_get(&types, prefix);
        if (site->type != NO_ID)
            continue;
        struct verdict verdict = judge_stack(&typer, site->stack);
        site->type = id_map_intern(&types, prefix, add_type(profile, &verdict.call));
    }
    id_map_free(&prefixes);
    id_map_free(&types);
    typer_free(&typer);
}

struct stack_element *stack_types_elements(struct symbolizer *symbolizer,
                                           const struct profile *profile)
{
    struct typer typer = typer_start(symbolizer, profile);
    struct stack_element *elements = xcalloc(profile->sites.count, sizeof *elements);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!site->type || !site->measures[MEASURE_LIVE_BYTES])
            continue;
        struct verdict verdict = judge_stack(&typer, site->stack);
        elements[i] = (struct stack_element){verdict.files, verdict.call.element};
    }
    typer_free(&typer);
    return elements;
}
