/* Finds separate debug files. Only one that provably belongs to the binary is ever returned: by its
 * build ID, else by the checksum in the debug link. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/model/profile.h"
#include "analyzer/symbols/elf_file.h"

struct debug_search {
    ARRAY(char *) folders; /* The user's, then the system's. */
    bool debuginfod;
    pid_t process; /* One that has the modules loaded; or 0. */
};

/* `binary` is the module's own file, or NULL if that has changed or gone. Returns a file that
 * knows more than the binary does, or NULL. */
struct elf_file *debug_file_find(const struct debug_search *search, const struct module *module,
                                 const struct elf_file *binary);

/* Returns the file that `debug` names as its `shared_path`, or NULL. */
struct elf_file *debug_file_find_shared(const struct debug_search *search,
                                        const struct elf_file *debug);

/* Debug files from the servers in DEBUGINFOD_URLS. The client library is loaded on first use: it
 * brings curl and TLS along, which would slow the start of every command. */

/* False if there is no client library, or no server to ask. */
bool debuginfod_available(struct error *error);

/* Returns the path of the cached download, which the caller frees; or NULL. */
char *debuginfod_fetch(const char *build_id);
