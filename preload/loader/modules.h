/* The loaded modules. Nothing here takes the loader's lock, but for module_preempting. */
#pragma once

#include <dlfcn.h>
#include <link.h>

#include "preload/os/basics.h"

/* Where this library and the loader lie. */
extern INTERNAL struct address_range own_code, loader_code;

/* Notes those, and where the program's own file is, while that can still be asked. */
void loader_start(void);

/* The module that holds the address, or NULL. */
const struct link_map *module_at(const void *address);

const struct link_map *module_of_massline(void);
const struct link_map *module_of_libc(void);

/* The whole pages of the module that holds the address; empty if none does. */
struct address_range module_range(const void *address);

/* The module whose definition of one of our names comes before ours, or NULL. */
const struct link_map *module_preempting(const char *name);

/* The module's file; the program's has no name in its link map. */
const char *module_path(const struct link_map *map);

/* A name that leads to the program's file even if that has been replaced. */
const char *program_file(void);

/* The command and environment as the kernel gave them; libc may not have set `environ` yet. */
char **initial_arguments(void);
char **initial_environment(void);

/* True if `massline attach` loaded this library, so that its exported hooks displace nothing. */
bool loader_has_attached_us(void);
