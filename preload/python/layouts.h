/* All that massline knows of CPython's structures, for 64-bit release builds. Numbers
 * are offsets in bytes. tests/python/python_layout.c checks them against each version's headers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What every version has in common. To a field of an object, add the layout's `longer_header`. */
enum {
    PYTHON_TYPE = 8,
    PYTHON_LENGTH = 16,
    PYTHON_BYTES = 32,
    PYTHON_TYPE_SIZE = 32,
    PYTHON_TYPE_DEALLOC = 48,
    PYTHON_TEXT_STATE = 32,
    PYTHON_DEBUG_ALLOCATOR = 8,
};

enum {
    PYTHON_TEXT_WIDTH =
        7, /* These three follow a shift of the state by the layout's `text_shift`. */
    PYTHON_TEXT_IS_COMPACT = 1 << 3,
    PYTHON_TEXT_IS_ASCII = 1 << 4,
    PYTHON_COPIES_ENTRIES = 8,
    PYTHON_REFERENCE_TAGS = 3,
    PYTHON_OWNED_BY_GENERATOR = 1,
    PYTHON_OWNED_BY_ENTRY = 3, /* Or more. */
    PYTHON_DOMAIN_RAW = 0,
    PYTHON_DOMAIN_MEMORY = 1,
    PYTHON_DOMAIN_OBJECTS = 2,
    PYTHON_LARGEST_SMALL_BLOCK = 512,
};

/* What tells, in 3.10, that a generator is passing an exception on to the one it waits for. */
enum {
    PYTHON_310_STACK_DEPTH = 80,
    PYTHON_310_FRAME_STATE = 108,
    PYTHON_310_BYTECODE = 48,
    PYTHON_310_EXECUTING = 0,
    PYTHON_310_YIELD_FROM = 72,
};

struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
};

/* A run is the Python frames that one native call of the interpreter is executing. Each such call
 * keeps something on the native stack, whose address tells where the run belongs: a record of the
 * call, or an entry frame. */
enum python_runs { RUN_IS_ONE_FRAME, RUN_STARTS_AT_FLAG, RUN_STARTS_AT_ENTRY_FRAME };

struct python_offsets {
    size_t newest_frame; /* In the thread's state; or in its newest call, if `call_has_frame`. */
    size_t previous, code, owner;
    size_t place; /* A pointer to the instruction; in 3.10, its index. */
    size_t file, name, lines, first_line;
    size_t instructions; /* Where the fixed part of a code object ends. */
};

struct python_layout {
    unsigned minor;
    enum python_runs runs;
    struct python_offsets at;
    size_t first_traceable, starts_run;
    size_t newest_call, previous_call, call_has_frame;
    size_t ascii_text, wide_text;
    /* Where _PyRuntime publishes each of `at`, in the versions that do. */
    struct python_offsets published;
    unsigned text_shift;
    /* Without the GIL, objects have a longer header, and a thread may run a copy of the bytecode:
     * the frame has its index, and the code object an array of them. All are 0 with the GIL. */
    size_t longer_header, copy_index, copies;
};

/* NULL for a version that is not known. */
static inline const struct python_layout *python_layout_of(unsigned minor, bool is_free_threaded)
{
    /* clang-format off */
    static const struct python_layout table[] = {
        {10, RUN_IS_ONE_FRAME,          {24, 24, 32,  0, 96, 104, 112, 120, 40, 176},
           0,  0, 48,  8, 0, 48, 72,    {0}, .text_shift = 2},
        {11, RUN_STARTS_AT_FLAG,        { 8, 48, 32, 69, 56, 112, 128, 136, 72, 184},
         168, 68, 56, 16, 1, 48, 72,    {0}, .text_shift = 2},
        {12, RUN_STARTS_AT_ENTRY_FRAME, { 0,  8,  0, 70, 56, 112, 128, 136, 68, 192},
         176,  0, 56,  8, 1, 40, 56,    {0}, .text_shift = 2},
        {13, RUN_STARTS_AT_ENTRY_FRAME, {72,  8,  0, 70, 56, 112, 128, 136, 68, 200},
         184,  0,  0,  0, 0, 40, 56,    {184, 232, 240, 264, 248, 280, 296, 304, 312, 344}, .text_shift = 2},
        {14, RUN_STARTS_AT_ENTRY_FRAME, {72,  8,  0, 74, 56, 112, 128, 136, 68, 208},
         192,  0,  0,  0, 0, 40, 56,    {208, 256, 264, 288, 272, 320, 336, 344, 352, 384}, .text_shift = 2},
        {14, RUN_STARTS_AT_ENTRY_FRAME, {72,  8,  0, 78, 56, 128, 144, 152, 84, 232},
         208,  0,  0,  0, 0, 56, 72,    {208, 256, 264, 288, 272, 320, 336, 344, 352, 384},
           8, 16, 72, 224},
    };
    /* clang-format on */
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (table[i].minor == minor && (table[i].copies != 0) == is_free_threaded)
            return &table[i];
    return NULL;
}
