/* The CPython in this process: finding it, vouching for its layout, and noticing when a code object
 * dies. No function of it that is called here allocates, or needs the GIL. */
#pragma once

#include <link.h>
#include <stdatomic.h>

#include "preload/os/basics.h"
#include "preload/python/layouts.h"

enum { PYTHON_SALTS = 2048 };

struct python {
    _Atomic bool is_known; /* The rest holds only while this does. */
    struct python_layout layout;
    struct address_range range; /* Of its module. */
    uintptr_t code_type, text_type, bytes_type;
    bool
        may_be_hooked; /* Its allocator; though perhaps under other hooks, such as tracemalloc's. */

    uintptr_t (*running_thread)(void); /* The state of a thread that holds the GIL. */
    uintptr_t (*own_thread)(void);     /* That of the caller, which need not. */
    int (*is_initialized)(void);
    int (*is_finalizing)(void);
    void (*get_allocator)(int domain, struct python_allocator *allocator);
    void (*set_allocator)(int domain, struct python_allocator *allocator);

    /* An address within a code object, plus the salt that the object picks, is a key that no later
     * object at that address will have. */
    _Atomic uint64_t salts[PYTHON_SALTS];
};

extern INTERNAL struct python python;

/* Set while the thread is in a hook on Python's allocator, and so holds any GIL. */
extern INTERNAL _Thread_local bool python_is_allocating;

HOT uintptr_t python_word(uintptr_t object, size_t offset)
{
    return *(const uintptr_t *)(object + offset);
}

HOT int32_t python_int(uintptr_t object, size_t offset)
{
    return *(const int32_t *)(object + offset);
}

HOT uint8_t python_byte(uintptr_t object, size_t offset)
{
    return *(const uint8_t *)(object + offset);
}

/* One of the fields that layouts.h gives for all versions. */
HOT uintptr_t python_field(uintptr_t object, size_t offset)
{
    return python_word(object, offset + python.layout.longer_header);
}

HOT _Atomic uint64_t *python_salt_place(uintptr_t code)
{
    return &python.salts[(code >> 4) % PYTHON_SALTS];
}

HOT uint64_t python_salt(uintptr_t code)
{
    return atomic_load_explicit(python_salt_place(code), memory_order_relaxed);
}

HOT bool python_holds(uintptr_t address)
{
    return atomic_load_explicit(&python.is_known, memory_order_acquire) &&
           range_holds(python.range, address);
}

/* True if the module is an interpreter that can be read, and is the first. It must be relocated. */
bool python_adopt(const struct link_map *module);

/* As in PYTHONMALLOC; NULL unless the allocators are its own, with no hooks of anyone else. */
const char *python_allocator_name(void);

/* Tells the recording what was found. A forked child must repeat that. */
void python_show(void);

/* For when some library may have gone. */
void python_forget_if_unloaded(void);

/* Undoes python_adopt, and calls `reset`; see `detach` in process/feature.h. */
void python_let_go(void (*reset)(void));
