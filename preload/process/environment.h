/* The variables that carry a run from one program to the next. bash has its own getenv and setenv,
 * so these work on the lists themselves. */
#pragma once

/* The command and environment as the kernel gave them; libc may not have set `environ` yet. */
char **initial_arguments(void);
char **initial_environment(void);

/* The path of this library, as the loader has it. */
const char *own_library_path(void);

/* Copies the list without massline's entries. `preload` has room for the LD_PRELOAD entry, and
 * either may be the very memory that is copied. */
void environment_copy_clean(char *const *environment, char **copy, char *preload);

/* Adds "NAME=VALUE" to `environ`, in place of an entry with the same name. */
void environment_put(char *entry, const char *name);
