/* The variables that carry a run from one program to the next. bash has its own getenv and setenv,
 * so these work on the lists themselves. */
#pragma once

#include <stdbool.h>

/* Resolves the path of this library, which own_library_path then returns. */
void environment_find_library(void);
const char *own_library_path(void);

/* Makes this library's path in LD_PRELOAD absolute, for children that start in another folder. */
void environment_pin_preload(void);

/* The value of the last LD_PRELOAD, which is the one that the loader heeds; or NULL. */
const char *environment_preloads(char *const *environment);

/* Whether LD_PRELOAD names this library at all, and whether it names it first. */
bool environment_has_preload(char *const *environment);
bool environment_leads_with_preload(char *const *environment);

/* True for a place in a list that holds an injected variable; see children/follow.h. */
bool environment_is_injected(char *const *place);

/* Copies the list without massline's entries. `preload` has room for the LD_PRELOAD entry, and
 * either may be the very memory that is copied. */
void environment_copy_clean(char *const *environment, char **copy, char *preload);

/* False if the list had no such entries. */
bool environment_clean_in_place(char **environment);

/* Adds "NAME=VALUE" to `environ`, in place of an entry with the same name. */
void environment_put(char *entry, const char *name);
