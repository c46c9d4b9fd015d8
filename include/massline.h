/* massline.h: steer the massline heap profiler from inside a program. MIT licence.
 *
 * There is nothing to link. When the program is not being profiled, every call does nothing, and
 * the figures are 0. Any thread may call these, but no signal handler. C99, or C++11.
 *
 * From another language, look up massline_api_NAME in the running process (dlsym, ctypes). Each has
 * the signature of massline_NAME, and is there only under massline. */
#ifndef MASSLINE_H
#define MASSLINE_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
#define MASSLINE_NULL nullptr
#else
#define MASSLINE_NULL NULL
#endif

/* Sets `function` to massline_api_NAME, or to null. Each place looks it up once. A weak symbol
 * would not do: the linker settles it as null in a program that is not position-independent. */
#define MASSLINE_FIND(function, name)                                                              \
    do {                                                                                           \
        static void *address;                                                                      \
        static int is_known;                                                                       \
        void *found;                                                                               \
        if (!__atomic_load_n(&is_known, __ATOMIC_ACQUIRE)) {                                       \
            found = dlsym(MASSLINE_NULL, "massline_api_" #name);                                   \
            if (!found)                                                                            \
                dlerror();                                                                         \
            __atomic_store_n(&address, found, __ATOMIC_RELAXED);                                   \
            __atomic_store_n(&is_known, 1, __ATOMIC_RELEASE);                                      \
        }                                                                                          \
        found = __atomic_load_n(&address, __ATOMIC_RELAXED);                                       \
        memcpy(&(function), &found, sizeof found);                                                 \
    } while (0)

/* 1 under massline, else 0. */
static inline int massline_is_present(void)
{
    void (*function)(void);
    MASSLINE_FIND(function, start);
    return function != MASSLINE_NULL;
}

/* Records allocations from now on, in all threads. See --start-paused. */
static inline void massline_start(void)
{
    void (*function)(void);
    MASSLINE_FIND(function, start);
    if (function)
        function();
}

/* Records no more allocations. Frees of recorded blocks still count. */
static inline void massline_stop(void)
{
    void (*function)(void);
    MASSLINE_FIND(function, stop);
    if (function)
        function();
}

/* Takes a snapshot that is always kept, with a copy of the label. */
static inline void massline_snapshot(const char *label)
{
    void (*function)(const char *);
    MASSLINE_FIND(function, snapshot);
    if (function)
        function(label);
}

/* Puts a copy of the name at the root of this thread's stacks, until the matching leave. */
static inline void massline_enter_region(const char *name)
{
    void (*function)(const char *);
    MASSLINE_FIND(function, enter_region);
    if (function)
        function(name);
}

static inline void massline_leave_region(void)
{
    void (*function)(void);
    MASSLINE_FIND(function, leave_region);
    if (function)
        function();
}

/* What this thread has done since it entered its innermost region, in regions inside that too. A
 * realloc counts as an allocation and a free. */
struct massline_visit {
    int is_recorded; /* 0, like the figures, outside a region or while nothing is recorded. */
    int is_exact;    /* If not, the bytes are upper bounds: --sample lacks a freed block's size. */
    size_t allocations, frees, mappings;
    ptrdiff_t added_bytes; /* Allocated less freed. */
    size_t peak_bytes;     /* The most that added_bytes has been. */
    size_t depth;          /* How many regions the thread is in. A pause does not hide this. */
};

/* The function to look up is massline_api_read_visit(struct massline_visit *, size_t its_size). */
static inline struct massline_visit massline_current_visit(void)
{
    struct massline_visit visit = {0, 0, 0, 0, 0, 0, 0, 0};
    void (*function)(struct massline_visit *, size_t);
    MASSLINE_FIND(function, read_visit);
    if (function)
        function(&visit, sizeof visit);
    return visit;
}

/* The bytes requested by the recorded blocks that are live now. */
static inline size_t massline_current_bytes(void)
{
    size_t (*function)(void);
    MASSLINE_FIND(function, current_bytes);
    return function ? function() : 0;
}

/* The most that massline_current_bytes has been. With threads, see --peak-inaccuracy. */
static inline size_t massline_peak_bytes(void)
{
    size_t (*function)(void);
    MASSLINE_FIND(function, peak_bytes);
    return function ? function() : 0;
}

/* A pool is any pointer that names it. The piece is charged to the caller's stack, and its bytes
 * are taken from the block that it lies in, if there is one.
 *
 *     void massline_pool_alloc(const void *pool, const void *block, size_t size);
 *
 * It is a macro, so that no frame of this file stands on top of that stack. */
#define massline_pool_alloc(...) massline_keep_frame_((massline_pool_taker_()(__VA_ARGS__), 0))

typedef void massline_piece_taker_(const void *pool, const void *block, size_t size);

static inline void massline_ignore_piece_(const void *pool, const void *block, size_t size)
{
    (void)pool, (void)block, (void)size;
}

static inline massline_piece_taker_ *massline_pool_taker_(void)
{
    massline_piece_taker_ *function;
    MASSLINE_FIND(function, pool_alloc);
    return function ? function : massline_ignore_piece_;
}

/* A tail call would drop the caller from the stack. */
static inline void massline_keep_frame_(int unused)
{
    (void)unused;
    __asm__ volatile("");
}

static inline void massline_pool_free(const void *pool, const void *block)
{
    void (*function)(const void *, const void *);
    MASSLINE_FIND(function, pool_free);
    if (function)
        function(pool, block);
}

/* Frees all of the pool's pieces. */
static inline void massline_pool_clear(const void *pool)
{
    void (*function)(const void *);
    MASSLINE_FIND(function, pool_clear);
    if (function)
        function(pool);
}

#if defined __cplusplus && __cplusplus >= 201103L
/* This file may be included inside extern "C". */
extern "C++" {
namespace massline
{

/* Stays in the region until its scope ends, by an exception too:  massline::region guard("step");
 */
class region
{
  public:
    explicit region(const char *name)
    {
        massline_enter_region(name);
    }
    ~region()
    {
        massline_leave_region();
    }
    region(const region &) = delete;
    region &operator=(const region &) = delete;
};

} // namespace massline
}
#endif

#undef MASSLINE_FIND
#undef MASSLINE_NULL

#endif
