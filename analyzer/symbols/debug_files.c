#include "analyzer/symbols/debug_files.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The search for one debug file: what it must match, and the best find so far. */
struct lookup {
    const char *build_id;
    bool has_checksum;
    GElf_Word checksum;
    bool wants_symbols; /* A file with a symbol table and no DWARF is better than nothing. */
    struct elf_file *best;
    bool done;
};

static bool belongs(const struct lookup *lookup, const struct elf_file *file)
{
    if (lookup->build_id)
        return file->build_id && strcmp(file->build_id, lookup->build_id) == 0;
    size_t size;
    const char *bytes = elf_rawfile(file->elf, &size);
    return lookup->has_checksum && bytes && libdeflate_crc32(0, bytes, size) == lookup->checksum;
}

/* Frees the path, which may be NULL. */
static void consider(struct lookup *lookup, char *path)
{
    struct elf_file *file = lookup->done || !path ? NULL : elf_file_open(path);
    free(path);
    if (file && belongs(lookup, file)) {
        lookup->done = elf_file_has_dwarf(file) || elf_file_section(file, ".debug_str");
        if (lookup->done || (lookup->wants_symbols && elf_file_section(file, ".symtab"))) {
            elf_file_close(lookup->best);
            lookup->best = file;
            return;
        }
    }
    elf_file_close(file);
}

static void search_by_build_id(struct lookup *lookup, const struct debug_search *search)
{
    if (!lookup->build_id || strlen(lookup->build_id) <= 2)
        return;
    for (size_t i = 0; i < search->folders.count; i++)
        consider(lookup, xasprintf("%s/.build-id/%.2s/%s.debug", search->folders.items[i],
                                   lookup->build_id, lookup->build_id + 2));
}

/* Looks beside the file that refers to `name`, and in each debug folder: under the path of the
 * referrer's folder, then at the top. */
static void search_by_name(struct lookup *lookup, const struct debug_search *search,
                           const char *referrer, const char *name)
{
    if (lookup->done)
        return;
    char *home = lrealpath(referrer);
    home[lbasename(home) - home] = '\0';
    consider(lookup, concat(home, name, NULL));
    consider(lookup, concat(home, ".debug/", name, NULL));
    for (size_t i = 0; i < search->folders.count; i++) {
        consider(lookup, concat(search->folders.items[i], "/", home, name, NULL));
        consider(lookup, concat(search->folders.items[i], "/", lbasename(name), NULL));
    }
    free(home);
}

static void search_servers(struct lookup *lookup, const struct debug_search *search)
{
    if (search->debuginfod && lookup->build_id && !lookup->done)
        consider(lookup, debuginfod_fetch(lookup->build_id));
}

struct elf_file *debug_file_find(const struct debug_search *search, const struct module *module,
                                 const struct elf_file *binary)
{
    struct lookup lookup = {.build_id = binary ? binary->build_id : module->build_id,
                            .wants_symbols = !binary || !elf_file_section(binary, ".symtab")};
    search_by_build_id(&lookup, search);
    const char *link = binary ? dwelf_elf_gnu_debuglink(binary->elf, &lookup.checksum) : NULL;
    lookup.has_checksum = link != NULL;
    if (link)
        search_by_name(&lookup, search, module->path, link);
    if (lookup.build_id) { /* People also keep NAME.debug, or the unstripped NAME, with no link. */
        char *suffixed = concat(lbasename(module->path), ".debug", NULL);
        search_by_name(&lookup, search, module->path, suffixed);
        search_by_name(&lookup, search, module->path, lbasename(module->path));
        free(suffixed);
    }
    search_servers(&lookup, search);
    return lookup.best;
}

struct elf_file *debug_file_find_shared(const struct debug_search *search,
                                        const struct elf_file *debug)
{
    /* libdw would follow the link without checking the ID. */
    elf_file_hide_section(elf_file_section(debug, ".gnu_debugaltlink"));
    elf_file_hide_section(elf_file_section(debug, ".debug_sup"));
    struct lookup lookup = {.build_id = debug->shared_id};
    search_by_build_id(&lookup, search);
    if (debug->shared_path[0] == '/')
        consider(&lookup, xstrdup(debug->shared_path));
    search_by_name(&lookup, search, debug->path, debug->shared_path);
    search_servers(&lookup, search);
    return lookup.best;
}

static void *client_library(void)
{
    return dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
}

bool debuginfod_available(struct error *error)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls) {
        error_set(error, "--debuginfod has no server to ask: DEBUGINFOD_URLS is not set");
        error->hint = "set it to the address of your distribution's or your own debuginfod server";
        return false;
    }
    if (!client_library()) {
        error_set(error, "--debuginfod needs its client library: %s", dlerror());
        error->hint = "install the package libdebuginfod1";
        return false;
    }
    return true;
}

char *debuginfod_fetch(const char *build_id)
{
    void *library = client_library();
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *client) = dlsym(library, "debuginfod_end");
    /* A length of 0 says that the ID is in hex. */
    int (*find)(void *client, const char *id, int length, char **path) =
        dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && end && find ? begin() : NULL;
    if (!client)
        return NULL;
    char *path = NULL;
    int descriptor = find(client, build_id, 0, &path);
    end(client);
    if (descriptor < 0)
        return NULL;
    close(descriptor);
    return path;
}
