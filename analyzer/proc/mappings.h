/* Another process's mappings, and the ELF files that it has loaded. */
#pragma once

#include <stdbool.h>

#include "address_range.h"
#include "analyzer/base/array.h"
#include "analyzer/proc/remote.h"
#include "common/proc_lines.h"

struct mapping {
    struct address_range range;
    uint64_t offset, device, inode;
    char *name; /* A path, a word in brackets, or empty. */
    bool is_readable, is_writable, is_executable, is_shared;

    /* Only with MAPPINGS_AND_PAGES. */
    bool is_device;
    bool has_pages;    /* Resident or swapped. */
    bool shares_pages; /* With another process. */
};

struct loaded_file {
    const struct mapping *first; /* That of its ELF header. */
    struct address_range range;  /* With its zeroed data. */
    uintptr_t bias, dynamic;
    uint64_t thread_local_bytes;
};

/* Both in order of address. */
struct mappings {
    ARRAY(struct mapping) list;
    ARRAY(struct loaded_file) files;
};

/* MAPPINGS_AND_PAGES is slower, since the kernel must walk the page tables. */
enum mapping_detail { MAPPINGS_ONLY, MAPPINGS_AND_PAGES };

/* `mapping` is NULL for a line of detail. False, with errno, if the list cannot be opened. */
typedef void mapping_line_visitor(const struct proc_mapping *mapping, const char *line,
                                  void *context);
bool mappings_visit_lines(pid_t pid, enum mapping_detail detail, mapping_line_visitor *visit,
                          void *context);

struct mappings mappings_read(const struct remote *remote, enum mapping_detail detail);
void mappings_free(struct mappings *mappings);

/* Each NULL if there is none at the address. */
const struct mapping *mapping_at(const struct mappings *mappings, uintptr_t address);
const struct loaded_file *loaded_file_at(const struct mappings *mappings, uintptr_t address);

/* A path that leads from here to the very file, in whichever namespace; or NULL. The caller frees
 * it. */
char *loaded_file_path(const struct remote *remote, const struct loaded_file *file);
