/* What a code object says of itself: its names, and the line of an instruction. Reads are checked,
 * since the interpreter may drop a frame's code just before it unlinks the frame. */
#pragma once

#include "preload/python/interpreter.h"

/* Copies the string at this field of the object as UTF-8, cut to fit; "?" if it cannot be read. */
void python_copy_text(uintptr_t code, size_t field, char *out, size_t size);

/* A place in a line table. Long code runs forwards, so going on from here keeps the work linear. A
 * zeroed one is at the start. */
struct python_line_cursor {
    uint32_t position, offset;
    int32_t lines; /* Beyond the first. */
};

/* 0 for an instruction that has no line. */
uint32_t python_line_at(uintptr_t code, uint32_t offset, struct python_line_cursor *cursor);
