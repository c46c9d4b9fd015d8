/* Gives a profile's frames the names that the symbolizer knows, and warns of those that it cannot.
 */
#include <string.h>

#include "analyzer/symbols/known.h"
#include "analyzer/symbols/symbolizer.h"

/* One bit for each fact that the outermost location has. */
static unsigned facts_of(const struct location *outermost)
{
    return (outermost->function ? 1U : 0U) | (outermost->file ? 2U : 0U);
}

static bool improves(const struct symbolizer *symbolizer, struct answer answer,
                     const struct location *old, uint32_t old_count)
{
    if (answer.count == 0 || old_count == 0)
        return answer.count > 0;
    unsigned had = facts_of(&old[old_count - 1]);
    unsigned has =
        facts_of(&symbolizer->locations.items[answer.first + answer.count - 1].demangled);
    if (has != had)
        return (has & had) == had;
    bool names_inlined = !old->qualified && symbolizer->locations.items[answer.first].symbol;
    return answer.count > old_count || (answer.count == old_count && names_inlined);
}

/* The profile's copies of the symbolizer's texts, so that each is hashed once. */
struct loans {
    struct id_map ids;
    ARRAY(const char *) texts;
};

static const char *lend_text(struct loans *loans, struct profile *profile, const char *text)
{
    uint32_t id = id_map_intern(&loans->ids, (uintptr_t)text, (uint32_t)loans->texts.count);
    if (id >= loans->texts.count)
        array_push(&loans->texts, profile_text(profile, text));
    return loans->texts.items[id];
}

static void append_answer(const struct symbolizer *symbolizer, struct answer answer,
                          struct profile *profile, struct loans *loans)
{
    for (uint32_t i = 0; i < answer.count; i++) {
        const struct known_location *known = &symbolizer->locations.items[answer.first + i];
        struct location location = known->demangled;
        if (!profile->settings.demangle) {
            location.function = known->symbol;
            location.qualified = known->qualified_symbol;
        }
        location.function = lend_text(loans, profile, location.function);
        location.qualified = lend_text(loans, profile, location.qualified);
        location.file = lend_text(loans, profile, location.file);
        location.defining_file = lend_text(loans, profile, location.defining_file);
        array_push(&profile->locations, location);
    }
}

/* One module of the profile that is being named. */
struct module_use {
    struct known_module *known;
    int64_t nameless_frames, incomplete_frames;
};

static bool is_complete(const struct profile *profile, const struct frame *frame)
{
    for (uint32_t i = 0; i < frame->location_count; i++) {
        const struct location *location = &profile->locations.items[frame->first_location + i];
        if (!location->function || !location->file)
            return false;
    }
    return frame->location_count > 0;
}

/* Appends the frame's locations to the profile's: those from `old`, or better ones. */
static void name_frame(struct symbolizer *symbolizer, struct profile *profile, struct frame *frame,
                       const struct location *old, struct module_use *uses, struct loans *loans)
{
    struct answer answer = {0};
    if (frame->kind == FRAME_CODE && frame->module != NO_ID) {
        struct module_use *use = &uses[frame->module];
        if (!use->known) {
            use->known = symbolizer_open_module(symbolizer, &profile->modules.items[frame->module]);
            symbolizer_reopen_if_overwritten(symbolizer, use->known);
        }
        answer = symbolizer_look_up(symbolizer, use->known, frame->offset);
        use->nameless_frames += answer.count == 0 && frame->location_count == 0;
    }
    const struct location *had = frame->location_count ? old + frame->first_location : NULL;
    frame->first_location = (uint32_t)profile->locations.count;
    if (improves(symbolizer, answer, had, frame->location_count)) {
        append_answer(symbolizer, answer, profile, loans);
        frame->location_count = answer.count;
    } else {
        for (uint32_t i = 0; i < frame->location_count; i++)
            array_push(&profile->locations, had[i]);
    }
    if (frame->kind == FRAME_CODE && frame->module != NO_ID)
        uses[frame->module].incomplete_frames += !is_complete(profile, frame);
}

static const struct {
    const char *code, *cause;
} binary_problems[] = {
    [BINARY_CHANGED] = {"binary_changed", "has changed since it was loaded"},
    [BINARY_MISSING] = {"binary_missing", "is gone or unreadable"},
    [BINARY_UNVERIFIED] = {"binary_unverified", "may not be the file that was loaded"},
};

bool symbolizer_owns_warning(const struct warning *warning)
{
    for (int state = BINARY_CHANGED; state <= BINARY_UNVERIFIED; state++)
        if (strcmp(warning->code, binary_problems[state].code) == 0)
            return true;
    return strcmp(warning->code, UNREADABLE_DEBUG_INFO) == 0;
}

static void replace_warnings(struct profile *profile, const struct module_use *uses)
{
    size_t kept = 0;
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (!symbolizer_owns_warning(&profile->warnings.items[i]))
            profile->warnings.items[kept++] = profile->warnings.items[i];
    profile->warnings.count = kept;

    for (size_t i = 0; i < profile->modules.count; i++) {
        const char *path = profile->modules.items[i].path;
        if (uses[i].incomplete_frames > 0 && uses[i].known->files.debug_problem)
            profile_warn(profile, UNREADABLE_DEBUG_INFO, uses[i].incomplete_frames, "%s: %s", path,
                         uses[i].known->files.debug_problem);
        /* The kernel's vDSO has a name, but never had a file. */
        if (uses[i].nameless_frames == 0 || !strchr(path, '/'))
            continue;
        enum binary_state state = uses[i].known->files.state;
        if (state != BINARY_SAME)
            profile_warn(profile, binary_problems[state].code, uses[i].nameless_frames,
                         "%s %s, so some of its frames have no names", path,
                         binary_problems[state].cause);
    }
}

void symbolizer_name_frames(struct symbolizer *symbolizer, struct profile *profile)
{
    struct module_use *uses = xcalloc(profile->modules.count, sizeof *uses);
    struct location *old = profile->locations.items;
    struct loans loans = {0};
    profile->locations.items = NULL;
    profile->locations.count = profile->locations.capacity = 0;
    for (size_t i = 0; i < profile->frames.count; i++)
        name_frame(symbolizer, profile, &profile->frames.items[i], old, uses, &loans);
    replace_warnings(profile, uses);
    id_map_free(&loans.ids);
    array_free(&loans.texts);
    free(old);
    free(uses);
}
