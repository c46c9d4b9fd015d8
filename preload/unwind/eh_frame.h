/* Finds a function's entry in the unwind tables of a loaded module, with no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/unwind/rule.h"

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

/* Runs a function's call frame program up to one address, following only the CFA, the frame pointer
 * and the return address. */

enum place_kind { UNCHANGED, UNDEFINED, FROM_CFA, FROM_SP, FROM_FP, THROUGH_FP, UNKNOWN };

struct place {
    enum place_kind kind;
    int64_t offset;
};

struct frame_state {
    struct place cfa, fp, return_address;
};

/* True if it is of that kind, and its offset is a whole number of words within those bounds. */
static inline bool place_is_near(struct place place, enum place_kind kind, int64_t least_words,
                                 int64_t most_words)
{
    return place.kind == kind && place.offset % 8 == 0 && place.offset / 8 >= least_words &&
           place.offset / 8 <= most_words;
}

/* The rule for the call at the address. */
struct rule frame_program_rule(const struct fde *fde, uintptr_t address);

/* True if this byte is an instruction of the function's program that marks its return address as
 * signed, or as no longer so. */
bool frame_program_marks_signing(const struct fde *fde, const unsigned char *byte);
