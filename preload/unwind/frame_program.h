/* Runs a function's call frame program up to one address, following only the CFA, the frame pointer
 * and the return address. */
#pragma once

#include "preload/unwind/eh_frame.h"
#include "preload/unwind/rule.h"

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
