/* The process that is attached to, as debuggers call it, and what has been found out about it. */
#pragma once

#include "analyzer/base/id_map.h"
#include "analyzer/patching/planner.h"
#include "analyzer/proc/mappings.h"
#include "analyzer/symbols/symbolizer.h"

enum libc_function {
    LIBC_MEMFD_CREATE,
    LIBC_DLOPEN,
    LIBC_DLCLOSE,
    LIBC_DLERROR,
    LIBC_SYSCALL,
    LIBC_FUNCTIONS
};

struct inferior {
    struct remote remote;
    struct mappings mappings; /* As of the last inferior_refresh. */
    struct address_range libc, loader;
    struct address_range allocator; /* The library whose malloc it uses, unless that is libc. */
    struct module_files libc_files; /* With only its exports. */
    uintptr_t libc_bias, functions[LIBC_FUNCTIONS];
    uintptr_t signal_return; /* libc's code that calls rt_sigreturn. */
    /* Of libc's thread-local variables, from the thread pointer. */
    intptr_t errno_offset, dlerror_offset;
    struct planning planning;
    struct id_map examined; /* The files that were searched for allocators, by address. */
    struct symbolizer *symbolizer;
    const struct module_files *program; /* If it has its own malloc; else NULL. */
    uintptr_t program_bias;
    bool shares_filters; /* The user says that its seccomp filters are this command's own. */
};

/* Changes nothing in the process. Fails, with the cause and a remedy, if it cannot be attached to.
 * It takes over the symbolizer. Nothing is freed: the inferior lasts as long as the tracer. */
bool inferior_open(struct inferior *inferior, pid_t pid, struct symbolizer *symbolizer,
                   bool hooks_python, struct error *error);

void inferior_refresh(struct inferior *inferior);

/* The path of a library with an allocator inside that has been loaded since the patches were
 * planned, or since the last call; or NULL. It lasts until the next inferior_refresh. */
const char *inferior_find_late_allocator(struct inferior *inferior);

/* The library that an earlier attach left there, or NULL. */
const struct loaded_file *inferior_attached_library(const struct inferior *inferior);

/* The loader's entry for that library, which is also its handle; or 0. */
uintptr_t inferior_attached_handle(const struct inferior *inferior);
