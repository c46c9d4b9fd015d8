#include "analyzer/symbols/symbolizer.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/symbols/dwarf/unit_code.h"
#include "analyzer/symbols/known.h"
#include "analyzer/symbols/symbol_table.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

static uint32_t module_key(struct key_set *keys, const struct module *module)
{
    uint32_t key = key_text(keys, key_text(keys, 0, module->path), module->build_id);
    const int64_t version[] = {module->size_bytes, module->mtime_ns};
    return module->build_id ? key : key_bytes(keys, key, version, sizeof version);
}

static void free_module(struct known_module *module)
{
    module_files_close(&module->files);
    id_map_free(&module->answer_by_offset);
    id_map_free(&module->location_by_function);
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
    key_set_free(&symbolizer->keys);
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

struct known_module *symbolizer_open_module(struct symbolizer *symbolizer,
                                            const struct module *module)
{
    uint32_t fresh = (uint32_t)symbolizer->modules.count;
    uint32_t id =
        id_map_intern(&symbolizer->module_ids, module_key(&symbolizer->keys, module), fresh);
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

void symbolizer_look_into(struct symbolizer *symbolizer, pid_t pid)
{
    symbolizer->search.process = pid;
}

struct module_files *symbolizer_open_file(struct symbolizer *symbolizer, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    struct module module = {.path = path,
                            .size_bytes = status.st_size,
                            .mtime_ns = status.st_mtim.tv_sec * INT64_C(1000000000) +
                                        status.st_mtim.tv_nsec};
    return &symbolizer_open_module(symbolizer, &module)->files;
}

struct module_files *symbolizer_module_files(struct symbolizer *symbolizer,
                                             const struct module *module)
{
    return &symbolizer_open_module(symbolizer, module)->files;
}

struct elf_file *symbolizer_find_debug_file(const struct symbolizer *symbolizer,
                                            const struct elf_file *binary)
{
    return debug_file_find(&symbolizer->search, &(struct module){.path = binary->path}, binary);
}

void symbolizer_reopen_if_overwritten(struct symbolizer *symbolizer, struct known_module *module)
{
    if (!module_files_overwritten(&module->files))
        return;
    id_map_free(&module->location_by_function);
    module_files_close(&module->files);
    module_files_open(&module->files, &module->identity, &symbolizer->search);
}

static const char *keep_path(struct symbolizer *symbolizer, struct source_line line)
{
    char *joined = line.folder ? concat(line.folder, "/", line.file, NULL) : NULL;
    const char *path = keep_text(symbolizer, joined ? joined : line.file);
    free(joined);
    return path;
}

static const char *keep_demangled(struct symbolizer *symbolizer, const char *symbol, bool is_ada)
{
    char *name = symbol ? demangle(symbol, is_ada) : NULL;
    const char *kept = name ? keep_text(symbolizer, name) : symbol;
    free(name);
    return kept;
}

/* Fills in all but the file and line. */
static struct known_location describe_function(struct symbolizer *symbolizer,
                                               struct source_index *sources,
                                               struct source_location *place, bool is_inlined,
                                               bool is_ada)
{
    const char *symbol = keep_text(symbolizer, place->function);
    const char *name = keep_demangled(symbolizer, symbol, is_ada);
    struct known_location known = {{.function = name, .qualified = name}, symbol, symbol};
    if (!place->entry.addr || !symbol)
        return known;
    char *full_symbol = is_inlined ? source_index_qualify(sources, &place->entry) : NULL;
    if (full_symbol) {
        known.qualified_symbol = keep_text(symbolizer, full_symbol);
        known.demangled.qualified = keep_demangled(symbolizer, known.qualified_symbol, is_ada);
    }
    char *numbered =
        number_closure(known.demangled.qualified, entry_text(&place->entry, DW_AT_name));
    if (numbered)
        known.demangled.qualified = keep_text(symbolizer, numbered);
    struct source_line home = source_index_define(sources, &place->entry);
    known.demangled.defining_file = keep_path(symbolizer, home);
    known.demangled.defining_line = home.number;
    free(numbered);
    free(full_symbol);
    return known;
}

/* A function has many addresses, but is demangled and looked for only once. */
static void keep_location(struct symbolizer *symbolizer, struct known_module *module,
                          struct source_locations *places, size_t position)
{
    struct source_location *place = &places->list.items[position];
    bool is_inlined = position + 1 < places->list.count;
    const uintptr_t parts[] = {is_inlined, (uintptr_t)place->entry.addr,
                               (uintptr_t)place->function};
    uint32_t key = key_bytes(&symbolizer->keys, 0, parts, sizeof parts);
    uint32_t fresh = (uint32_t)symbolizer->locations.count;
    uint32_t first = id_map_intern(&module->location_by_function, key, fresh);
    struct known_location known =
        first != fresh ? symbolizer->locations.items[first]
                       : describe_function(symbolizer, module->files.sources, place, is_inlined,
                                           places->language == LANGUAGE_ADA);
    known.demangled.file = keep_path(symbolizer, place->line);
    known.demangled.line = place->line.number;
    array_push(&symbolizer->locations, known);
}

struct answer symbolizer_look_up(struct symbolizer *symbolizer, struct known_module *module,
                                 uint64_t offset)
{
    uint32_t fresh = (uint32_t)symbolizer->answers.count;
    uint32_t id = id_map_intern(&module->answer_by_offset, offset, fresh);
    if (id == fresh) {
        struct source_locations *places = &symbolizer->scratch;
        module_files_find(&module->files, offset, places);
        array_push(&symbolizer->answers, (struct answer){(uint32_t)symbolizer->locations.count,
                                                         (uint32_t)places->list.count});
        for (size_t i = 0; i < places->list.count; i++)
            keep_location(symbolizer, module, places, i);
    }
    return symbolizer->answers.items[id];
}

void symbolizer_prepare(struct symbolizer *symbolizer, const struct module *module, uint64_t offset)
{
    struct known_module *known = symbolizer_open_module(symbolizer, module);
    if (id_map_get(&known->answer_by_offset, offset) != NO_ID)
        return;
    symbolizer_reopen_if_overwritten(symbolizer, known);
    symbolizer_look_up(symbolizer, known, offset);
}

/* Gives a profile's frames the names that the symbolizer knows, and warns of those that it cannot.
 */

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
        location.symbol = lend_text(loans, profile, known->symbol);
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
