/* Names for frames. It remembers every file and address, so one serves all the processes of a run,
 * and a file that it has opened may then be deleted. One thread at a time. */
#pragma once

#include "analyzer/model/profile.h"
#include <sys/types.h>

struct symbolizer_options {
    const char *const *debug_dirs; /* Searched before the system's. Copied. */
    size_t debug_dir_count;
    bool debuginfod; /* Without this, never touch the network. */
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

/* Where a module's path leads to no file, or to another, it then asks this running process: that
 * may be in a container, or its files may have been replaced. */
void symbolizer_look_into(struct symbolizer *symbolizer, pid_t pid);

/* The file as it is now. It belongs to the symbolizer. */
struct module_files *symbolizer_open_file(struct symbolizer *symbolizer, const char *path);

/* The files of a module as it was loaded. They belong to the symbolizer. */
struct module_files *symbolizer_module_files(struct symbolizer *symbolizer,
                                             const struct module *module);

/* The binary's debug file, unread, or NULL. The caller closes it. */
struct elf_file *symbolizer_find_debug_file(const struct symbolizer *symbolizer,
                                            const struct elf_file *binary);

/* Does the work for one frame ahead of time, while the target still runs. */
void symbolizer_prepare(struct symbolizer *symbolizer, const struct module *module,
                        uint64_t offset);

/* Fills in the locations of the profile's code frames, honouring settings.demangle. A file that is
 * not the one that was loaded gives no names, and a warning. Names already there are only ever
 * improved. */
void symbolizer_name_frames(struct symbolizer *symbolizer, struct profile *profile);

/* True for the warnings that symbolizer_name_frames gives, and replaces each time. */
bool symbolizer_owns_warning(const struct warning *warning);

/* Where to look for the /tmp/perf-PID.map in which a run time names its generated code. Anyone can
 * put a file there, so it must be `owner`'s or root's, and no older than the process. */
struct perf_map_origin {
    int folder;  /* A descriptor of the process's own /tmp, which the caller closes; or -1 for ours.
                  */
    int64_t pid; /* As the process sees it. */
    uid_t owner;
    int64_t started_at_us;
};

/* For a running process, which may be in a container. Its `pid` is 0 if the process has gone. */
struct perf_map_origin perf_map_origin_of(pid_t pid);

/* Names the frames that have no unwind tables and no names yet. */
void perf_map_name_frames(struct profile *profile, const struct perf_map_origin *origin);
