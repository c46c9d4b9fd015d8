/* The calling thread's Python frames. They cannot change while it is in a hook, with or without the
 * GIL, but the newest may be half built. */
#pragma once

#include "preload/os/readable.h"
#include "preload/python/interpreter.h"

/* Where a thread's frames begin; `frame` is 0 if it has none. */
struct python_top {
    uintptr_t frame, call;
};

struct python_frame {
    uintptr_t code;
    uint32_t offset;  /* Of its instruction, in bytes. */
    uintptr_t anchor; /* An address in the native frame that executes it; 0 if none is known. */
};

/* For the thread that holds the GIL. */
HOT struct python_top python_top_of_running(void)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t thread = python.running_thread();
    if (unlikely(!thread))
        return (struct python_top){0};
    uintptr_t call = layout->newest_call ? python_word(thread, layout->newest_call) : 0;
    return (struct python_top){
        python_word(layout->call_has_frame ? call : thread, layout->at.newest_frame), call};
}

/* For any thread that has the interpreter's code on its stack, which keeps that loaded. */
struct python_top python_top_of_caller(void);

HOT uint64_t python_mix(uint64_t hash, uint64_t word)
{
    __extension__ unsigned __int128 product =
        (unsigned __int128)(hash ^ word) * 0x9E3779B97F4A7C15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* No frame is at the very end of a mapping, so its start stands for all of it. */
HOT bool python_can_read_frame(uintptr_t frame)
{
    return frame % 8 == 0 && is_readable(frame);
}

HOT uint64_t python_hash_runs(uint64_t hash, uintptr_t frame, unsigned most, bool is_checked,
                              enum python_runs runs)
{
    const size_t previous = python.layout.at.previous, code_at = python.layout.at.code;
    const size_t place = python.layout.at.place;
    for (uintptr_t checked = 0; frame && most > 0; frame = python_word(frame, previous), most--) {
        if (is_checked && (frame ^ checked) >> READABLE_SHIFT &&
            !python_can_read_frame(checked = frame))
            break;
        uintptr_t code = python_word(frame, code_at);
        uint64_t word = runs == RUN_IS_ONE_FRAME
                            ? code ^ (uint64_t)(uint32_t)python_int(frame, place) << 44
                            : python_word(frame, place);
        if (runs == RUN_STARTS_AT_FLAG)
            word += python_byte(frame, python.layout.starts_run);
        hash = python_mix(hash, word + python_salt(code));
    }
    return hash;
}

/* Mixes the instruction of each of the newest frames into the hash. It reads no code object.
 * Inside its allocator the interpreter keeps them fit to be read, as tracemalloc needs; elsewhere
 * reads must be checked. */
HOT uint64_t python_hash_frames(uint64_t hash, uintptr_t frame, unsigned most, bool is_checked)
{
    switch (python.layout.runs) {
    case RUN_STARTS_AT_ENTRY_FRAME:
        return python_hash_runs(hash, frame, most, is_checked, RUN_STARTS_AT_ENTRY_FRAME);
    case RUN_STARTS_AT_FLAG:
        return python_hash_runs(hash, frame, most, is_checked, RUN_STARTS_AT_FLAG);
    default:
        return python_hash_runs(hash, frame, most, is_checked, RUN_IS_ONE_FRAME);
    }
}

struct python_list {
    uint32_t count;
    bool is_cut;
};

/* Lists those frames, newest first, but for the ones that have not begun to run their own code. */
struct python_list python_list_frames(struct python_top top, struct python_frame *frames,
                                      unsigned most);

/* What a code object says of itself: its names, and the line of an instruction. Reads are checked,
 * since the interpreter may drop a frame's code just before it unlinks the frame. */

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
