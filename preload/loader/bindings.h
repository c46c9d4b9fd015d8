/* Reads and rewrites the loader's bindings, for functions that cannot simply be exported. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* Calls `visit` for each place where a module keeps the address of a function that it imports. */
typedef void import_visitor(const struct dl_phdr_info *module, const char *name, void **place);
void bindings_visit_imports(import_visitor *visit);
void bindings_visit_module(const struct dl_phdr_info *module, const Elf64_Dyn *dynamic,
                           import_visitor *visit);

/* Changes a word of the module, even in a read-only segment. */
void bindings_write(const struct dl_phdr_info *module, void *place, uintptr_t value);

/* Makes later lookups pass over functions that the module defines. `names` ends with NULL. */
void bindings_withdraw(const struct link_map *module, const char *const *names);

struct disguised_function {
    const char *disguise, *name; /* Of one length, and with one GNU hash. */
};

/* Gives the module's functions their true names, and binds to them the weak imports that have found
 * no definition. The list ends with a NULL name. */
void bindings_reveal(const struct link_map *module, const struct disguised_function *list);

struct rebinding {
    const char *name;
    void *replacement;
    void **original; /* Set if the module defines the function. */
};

/* Makes all that is bound to these functions of the module, or will be, find the replacements:
 * imports, dlsym, and libraries that are loaded later. The list ends with a NULL name. */
void bindings_rebind(const struct link_map *module, const struct rebinding *list);

struct rebound_function {
    const struct link_map *module;
    const char *name; /* NULL for none. */
    const void *start;
};

/* The rebound function whose replacement is at the address, or whose own code holds it. */
struct rebound_function bindings_find_rebound(const void *address);
