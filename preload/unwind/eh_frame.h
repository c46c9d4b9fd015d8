/* Finds a function's entry in the unwind tables of a loaded module, with no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads past the end give zeros, and set `overrun`. */
struct cursor {
    const unsigned char *at, *end;
    bool overrun;
};

uint64_t cursor_fixed(struct cursor *cursor, unsigned size);
uint64_t cursor_unsigned(struct cursor *cursor);
int64_t cursor_signed(struct cursor *cursor);

/* Splits off the next `size` bytes. */
struct cursor cursor_take(struct cursor *cursor, uint64_t size);

/* The sorted table in .eh_frame_hdr: pairs of offsets from the section's start. */
struct fde_table {
    const unsigned char *section;
    const int32_t *pairs;
    uint32_t count;
};

bool fde_table_open(const void *eh_frame_hdr, struct fde_table *table);

struct fde {
    uintptr_t function_start;
    uint64_t code_alignment, return_register;
    int64_t data_alignment;
    bool is_signal_frame;
    struct cursor common_program, program;
};

bool fde_find(const struct fde_table *table, uintptr_t address, struct fde *fde);
