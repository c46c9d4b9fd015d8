/* The program's own allocator: the next definitions after ours. */
#pragma once

#include "include/patches.h"
#include "include/recording.h"
#include "preload/os/basics.h"

/* Always callable: until the real ones are known, these serve a static arena. */
struct allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
};

extern INTERNAL struct allocator real;

void allocator_resolve(void);

/* Tells of the patches that have been laid. The plan must last. */
void allocator_note_patches(const struct patch_plan *laid, void *(*original)(const char *name));
bool allocator_is_patched(void);

/* The way past the patch on the main allocator's function of this name, or NULL if it has none. */
void *allocator_unpatched(const char *name);

/* Once patches are laid: a main allocator among them becomes the real one. */
void allocator_adopt_patches(void);

/* A module's plan, which must last, and says where its allocators call mmap. */
struct known_mappers {
    struct known_mappers *older;
    const struct patch_plan *plan;
    const struct link_map *module;
};

void allocator_note_mappers(struct known_mappers *mappers);

/* True if the return address lies where an allocator that is followed by patches calls mmap. */
bool allocator_has_mapper_at(uintptr_t caller);

/* Puts wrappers before all of its functions but `free`, and gives what they are to call. */
void allocator_wrap(const struct allocator *wrappers, struct allocator *wrapped);

/* From now on, some blocks come from a library's own allocator. Any thread may say so. */
void allocator_note_rival(void);
bool allocator_has_met_rival(void);

/* The function that tells the size of any block that is recorded, or NULL. */
void *allocator_usable_size(void);

/* Between these, what the calling thread allocates is massline's own, and stays out of the heap. */
void allocator_begin_bootstrap(void);
void allocator_end_bootstrap(void);
bool allocator_is_bootstrapping(void);

/* Blocks of the static arena must never reach the real free or realloc. */
struct address_range bootstrap_range(void);
bool is_bootstrap_block(const void *block);
void *bootstrap_take(size_t size); /* NULL once the arena is full. */
void *bootstrap_resize(void *block, size_t size);
void *bootstrap_move(void *block, size_t size, void *(*allocate)(size_t size));

/* "glibc", "jemalloc", "tcmalloc", "mimalloc", or a library's path. */
const char *allocator_name(void);
bool allocator_is_well_known(void); /* It has one of those names. */
bool allocator_is_glibc(void);      /* And every block that is recorded is glibc's. */
const struct link_map *allocator_module(void);

/* The program has a malloc of its own, so its blocks may not be the next allocator's. */
bool allocator_is_preempted(void);

/* For a call that has just failed: was that the caller's mistake, and no lack of memory? */
bool allocator_refuses_alignment(size_t alignment);

uintptr_t allocator_break(void);
uintptr_t allocator_first_break(void);

/* `caller` is the return address of the hook that is under way, or 0. */
void allocator_read_gauges(struct rec_gauges *gauges, uintptr_t caller);

/* Reading jemalloc's gauges takes its locks, which a thread holds while it forks. They are not read
 * before the first call of this either, since jemalloc may still be starting. */
void allocator_set_locked(bool locked);
