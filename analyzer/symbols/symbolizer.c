#include "analyzer/symbols/symbolizer.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/base/text_hash.h"
#include "analyzer/symbols/demangle.h"
#include "analyzer/symbols/entries.h"
#include "analyzer/symbols/known.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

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
                                               struct source_place *place, bool is_inlined,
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
static void keep_place(struct symbolizer *symbolizer, struct known_module *module,
                       struct source_places *places, size_t position)
{
    struct source_place *place = &places->list.items[position];
    bool is_inlined = position + 1 < places->list.count;
    uint64_t key = number_hash(number_hash(is_inlined, (uintptr_t)place->entry.addr),
                               (uintptr_t)place->function);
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
        struct source_places *places = &symbolizer->scratch;
        module_files_find(&module->files, offset, places);
        array_push(&symbolizer->answers, (struct answer){(uint32_t)symbolizer->locations.count,
                                                         (uint32_t)places->list.count});
        for (size_t i = 0; i < places->list.count; i++)
            keep_place(symbolizer, module, places, i);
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
