/* A process's memory beside its heap: the program's own mappings over time, and which bytes were
 * resident at the fullest moment. Both are told by site. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyzer/base/array.h"

struct profile;
struct site;

/* Sites of the heap come first. The others have no measures, and their stacks end in a note that
 * says what they are. */
enum site_kind {
    SITE_HEAP,
    SITE_PRIVATE_MAPPING,
    SITE_SHARED_MAPPING,
    SITE_FILE_MAPPING,
    /* Resident memory that has no stack. */
    SITE_ALLOCATOR,
    SITE_STACKS,
    SITE_STATIC_DATA,
    SITE_CODE_AND_FILES,
    SITE_OTHER_SHARED,
    SITE_UNEXPLAINED,
    SITE_KINDS
};

extern const char *const site_kind_notes[SITE_KINDS];

static inline bool site_kind_is_mapping(enum site_kind kind)
{
    return kind >= SITE_PRIVATE_MAPPING && kind <= SITE_FILE_MAPPING;
}

/* True for the text of a note that ends a mapping's stack. Its callers take the blame. */
bool is_mapping_note(const char *text);

/* A site's mapped bytes moved by this much since the snapshot before. */
struct mapped_change {
    uint32_t snapshot, site;
    int64_t bytes;
};

struct mapped {
    int64_t peak_bytes;                  /* UNMEASURED if mappings were not followed. */
    int64_t resident_bytes;              /* Likewise. See own_mapped in struct rec_reading. */
    ARRAY(struct mapped_change) changes; /* In the order of their snapshots. */
};

struct site_residency {
    uint32_t site;
    int64_t resident_bytes, untouched_bytes, swapped_bytes;
};

/* The highest of the readings of the process's pages. */
struct residency {
    int64_t time_ns;
    int64_t rss_bytes; /* The kernel's, less massline's share. The sites add up to it. */
    int64_t swap_bytes;
    int64_t heap_bytes;  /* Requested, and live then. */
    int64_t cost_ns;     /* The processor time of all readings, in whichever process. */
    int64_t own_cost_ns; /* The part of it that the program spent itself; or UNMEASURED. */
    ARRAY(struct site_residency) sites;
};

struct residency_totals {
    int64_t resident[SITE_KINDS], untouched[SITE_KINDS];
};

/* The profile must have a reading. */
struct residency_totals residency_totals(const struct profile *profile);

/* The number of sites that are the heap's. */
uint32_t profile_heap_sites(const struct profile *profile);

/* Puts them after the heap's other sites, and renumbers those that follow. */
void profile_add_heap_sites(struct profile *profile, const struct site *sites, size_t count);

/* Adds the changes of the snapshots from `first` up to `end` to `site_bytes`. */
void mapped_apply_changes(const struct profile *profile, size_t first, size_t end,
                          int64_t *site_bytes);

/* False if these tables, or the kinds of the sites, do not fit the profile. */
bool residency_is_sound(const struct profile *profile, int64_t largest_figure);

void residency_free(struct residency *residency);
