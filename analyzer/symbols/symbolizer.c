#include "analyzer/symbols/symbolizer.h"

#include <string.h>

#include "analyzer/base/text_hash.h"
#include "analyzer/base/text_set.h"
#include "analyzer/symbols/demangle.h"
#include "analyzer/symbols/module_files.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* One version of one file, wherever and however often it was loaded. */
struct known_module {
    struct module identity;
    struct module_files files;
    struct id_map answer_by_offset;
};

struct known_location {
    struct location demangled;
    const char *symbol;
};

/* What is known of one address: a run of `locations`. */
struct answer {
    uint32_t first, count;
};

struct symbolizer {
    struct debug_search search;
    ARRAY(struct known_module *) modules;
    struct id_map module_ids;
    struct text_set texts; /* Copies, since a file may be overwritten while it is mapped. */
    ARRAY(struct answer) answers;
    ARRAY(struct known_location) locations;
    struct source_places scratch;
};

static uint64_t module_key(const struct module *module)
{
    uint64_t key = text_hash(0, module->path);
    if (module->build_id)
        return text_hash(key, module->build_id);
    return number_hash(number_hash(key, (uint64_t)module->size_bytes), (uint64_t)module->mtime_ns);
}

static void free_module(struct known_module *module)
{
    module_files_close(&module->files);
    id_map_free(&module->answer_by_offset);
    free(module);
}

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = xcalloc(1, sizeof *symbolizer);
    for (size_t i = 0; i < options->debug_dir_count; i++)
        array_push(&symbolizer->search.folders, xstrdup(options->debug_dirs[i]));
    array_push(&symbolizer->search.folders, xstrdup(SYSTEM_DEBUG_FOLDER));
    symbolizer->search.debuginfod = options->debuginfod;
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < symbolizer->modules.count; i++)
        free_module(symbolizer->modules.items[i]);
    array_free(&symbolizer->modules);
    id_map_free(&symbolizer->module_ids);
    text_set_free(&symbolizer->texts);
    for (size_t i = 0; i < symbolizer->search.folders.count; i++)
        free(symbolizer->search.folders.items[i]);
    array_free(&symbolizer->search.folders);
    array_free(&symbolizer->answers);
    array_free(&symbolizer->locations);
    array_free(&symbolizer->scratch.list);
    free(symbolizer);
}

static const char *keep_text(struct symbolizer *symbolizer, const char *text)
{
    return text && *text ? text_set_add(&symbolizer->texts, text) : NULL;
}

static struct known_module *open_module(struct symbolizer *symbolizer, const struct module *module)
{
    uint32_t fresh = (uint32_t)symbolizer->modules.count;
    uint32_t id = id_map_intern(&symbolizer->module_ids, module_key(module), fresh);
    if (id != fresh)
        return symbolizer->modules.items[id];
    struct known_module *known = xcalloc(1, sizeof *known);
    known->identity = *module;
    known->identity.path = *module->path ? keep_text(symbolizer, module->path) : "";
    known->identity.build_id = keep_text(symbolizer, module->build_id);
    module_files_open(&known->files, &known->identity, &symbolizer->search);
    array_push(&symbolizer->modules, known);
    return known;
}

static void reopen_if_overwritten(struct symbolizer *symbolizer, struct known_module *module)
{
    if (!module_files_overwritten(&module->files))
        return;
    module_files_close(&module->files);
    module_files_open(&module->files, &module->identity, &symbolizer->search);
}

static void keep_place(struct symbolizer *symbolizer, const struct source_place *place, bool is_ada)
{
    char *name = place->function ? demangle(place->function, is_ada) : NULL;
    char *path = place->folder ? concat(place->folder, "/", place->file, NULL) : NULL;
    const char *symbol = keep_text(symbolizer, place->function);
    struct location location = {name ? keep_text(symbolizer, name) : symbol,
                                keep_text(symbolizer, path ? path : place->file), place->line};
    array_push(&symbolizer->locations, (struct known_location){location, symbol});
    free(name);
    free(path);
}

static struct answer look_up(struct symbolizer *symbolizer, struct known_module *module,
                             uint64_t offset)
{
    uint32_t fresh = (uint32_t)symbolizer->answers.count;
    uint32_t id = id_map_intern(&module->answer_by_offset, offset, fresh);
    if (id == fresh) {
        struct source_places *places = &symbolizer->scratch;
        module_files_find(&module->files, offset, places);
        array_push(&symbolizer->answers, (struct answer){(uint32_t)symbolizer->locations.count,
                                                         (uint32_t)places->list.count});
        for (size_t i = 0; i < places->list.count; i++)
            keep_place(symbolizer, &places->list.items[i], places->language == LANGUAGE_ADA);
    }
    return symbolizer->answers.items[id];
}

void symbolizer_prepare(struct symbolizer *symbolizer, const struct module *module, uint64_t offset)
{
    struct known_module *known = open_module(symbolizer, module);
    if (id_map_get(&known->answer_by_offset, offset) != NO_ID)
        return;
    reopen_if_overwritten(symbolizer, known);
    look_up(symbolizer, known, offset);
}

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
    bool names_inlined = !old->function && symbolizer->locations.items[answer.first].symbol;
    return answer.count > old_count || (answer.count == old_count && names_inlined);
}

static void append_answer(const struct symbolizer *symbolizer, struct answer answer,
                          struct profile *profile)
{
    for (uint32_t i = 0; i < answer.count; i++) {
        const struct known_location *known = &symbolizer->locations.items[answer.first + i];
        const char *name = profile->settings.demangle ? known->demangled.function : known->symbol;
        array_push(&profile->locations,
                   (struct location){profile_text(profile, name),
                                     profile_text(profile, known->demangled.file),
                                     known->demangled.line});
    }
}

/* One module of the profile that is being named. */
struct module_use {
    struct known_module *known;
    int64_t nameless_frames;
};

/* Appends the frame's locations to the profile's: those from `old`, or better ones. */
static void name_frame(struct symbolizer *symbolizer, struct profile *profile, struct frame *frame,
                       const struct location *old, struct module_use *uses)
{
    struct answer answer = {0};
    if (frame->kind == FRAME_CODE && frame->module != NO_ID) {
        struct module_use *use = &uses[frame->module];
        if (!use->known) {
            use->known = open_module(symbolizer, &profile->modules.items[frame->module]);
            reopen_if_overwritten(symbolizer, use->known);
        }
        answer = look_up(symbolizer, use->known, frame->offset);
        use->nameless_frames += answer.count == 0 && frame->location_count == 0;
    }
    const struct location *had = frame->location_count ? old + frame->first_location : NULL;
    frame->first_location = (uint32_t)profile->locations.count;
    if (improves(symbolizer, answer, had, frame->location_count)) {
        append_answer(symbolizer, answer, profile);
        frame->location_count = answer.count;
        return;
    }
    for (uint32_t i = 0; i < frame->location_count; i++)
        array_push(&profile->locations, had[i]);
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
    return false;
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
    profile->locations.items = NULL;
    profile->locations.count = profile->locations.capacity = 0;
    for (size_t i = 0; i < profile->frames.count; i++)
        name_frame(symbolizer, profile, &profile->frames.items[i], old, uses);
    replace_warnings(profile, uses);
    free(old);
    free(uses);
}
