#include "analyzer/symbols/module_files.h"
#include "analyzer/proc/mappings.h"

#include <string.h>

static enum binary_state state_of(const struct module *module, const struct elf_file *file)
{
    if (!file)
        return BINARY_MISSING;
    if (module->build_id)
        return file->build_id && strcmp(file->build_id, module->build_id) == 0 ? BINARY_SAME
                                                                               : BINARY_CHANGED;
    if (module->size_bytes == UNMEASURED || module->mtime_ns == UNMEASURED)
        return BINARY_UNVERIFIED;
    const struct timespec *mtime = &file->status.st_mtim;
    return file->status.st_size == module->size_bytes &&
                   mtime->tv_sec * INT64_C(1000000000) + mtime->tv_nsec == module->mtime_ns
               ? BINARY_SAME
               : BINARY_CHANGED;
}

static void index_sources(struct module_files *files, const struct debug_search *search)
{
    struct elf_file *holder = files->debug ? files->debug : files->binary;
    if (!holder || !elf_file_has_dwarf(holder))
        return;
    if (holder->shared_path)
        files->shared = debug_file_find_shared(search, holder);
    if (!elf_file_dwarf(holder)) {
        files->debug_problem = xasprintf("libdw cannot read the debug information in %s: %s",
                                         holder->path, dwarf_errmsg(-1));
        return;
    }
    if (files->shared && elf_file_dwarf(files->shared))
        dwarf_setalt(holder->dwarf, files->shared->dwarf);
    else if (files->shared)
        files->debug_problem = xasprintf("libdw cannot read the debug information in %s: %s",
                                         files->shared->path, dwarf_errmsg(-1));
    else if (holder->shared_path)
        files->debug_problem = xasprintf(
            "part of its debug information is in %s, which is missing or of another build; "
            "give its folder to 'massline symbolize' as --debug-dir",
            holder->shared_path);
    files->sources = source_index_new(holder);
}

static struct elf_file *open_as_loaded(const struct module *module, pid_t process)
{
    struct remote remote;
    struct error ignored;
    struct elf_file *binary = NULL;
    if (!remote_open(&remote, process, &ignored))
        return NULL;
    struct mappings mappings = mappings_read(&remote, MAPPINGS_ONLY);
    for (size_t i = 0; i < mappings.files.count && !binary; i++) {
        char *path = mappings.files.items[i].bias == module->bias
                         ? loaded_file_path(&remote, &mappings.files.items[i])
                         : NULL;
        binary = path ? elf_file_open(path) : NULL;
        free(path);
    }
    mappings_free(&mappings);
    remote_close(&remote);
    return binary;
}

void module_files_open(struct module_files *files, const struct module *module,
                       const struct debug_search *search)
{
    *files = (struct module_files){.binary = elf_file_open(module->path)};
    files->state = state_of(module, files->binary);
    struct elf_file *loaded = files->state != BINARY_SAME && search->process
                                  ? open_as_loaded(module, search->process)
                                  : NULL;
    if (loaded) {
        elf_file_close(files->binary);
        files->binary = loaded;
        files->state = state_of(module, loaded);
    }
    if (files->state != BINARY_SAME) {
        elf_file_close(files->binary);
        files->binary = NULL;
    }
    if (!files->binary || !elf_file_has_dwarf(files->binary))
        files->debug = debug_file_find(search, module, files->binary);
    symbol_table_read(&files->symbols, files->binary, files->debug);
    index_sources(files, search);
    elf_file_detach(files->binary);
    elf_file_detach(files->debug);
    elf_file_detach(files->shared);
}

void module_files_close(struct module_files *files)
{
    free(files->debug_problem);
    source_index_free(files->sources);
    symbol_table_free(&files->symbols);
    elf_file_close(files->binary);
    elf_file_close(files->debug);
    elf_file_close(files->shared);
}

bool module_files_overwritten(const struct module_files *files)
{
    return elf_file_overwritten(files->binary) || elf_file_overwritten(files->debug) ||
           elf_file_overwritten(files->shared);
}

void module_files_find(struct module_files *files, uint64_t address,
                       struct source_locations *places)
{
    places->list.count = 0;
    places->line_problem = NULL;
    places->language = LANGUAGE_UNKNOWN;
    if (files->sources)
        source_index_find(files->sources, address, places);
    if (places->line_problem && !files->debug_problem)
        files->debug_problem = xasprintf("libdw cannot read its lines: %s", places->line_problem);
    if (places->language == LANGUAGE_UNKNOWN && files->symbols.uses_ada_runtime)
        places->language = LANGUAGE_ADA;

    const char *symbol = symbol_table_find(&files->symbols, address);
    if (symbol && places->list.count > 0)
        places->list.items[places->list.count - 1].function = symbol;
    else if (symbol)
        array_push(&places->list, (struct source_location){.function = symbol});
}
