#include "preload/python/stack.h"

#include <string.h>

#include "preload/os/readable.h"

enum { LONGEST_RUN = 1 << 24 };

/* The thread that finalizes the interpreter frees the other threads' states, though not their
 * frames, while those may be running. So what was read counts only if that had not begun. */
struct python_top python_top_of_caller(void)
{
    const struct python_layout *layout = &python.layout;
    const struct python_top none = {0};
    if (python_is_allocating)
        return python_top_of_running();
    uintptr_t thread = python.own_thread();
    if (!thread || (python.is_finalizing() && thread != python.running_thread()) ||
        !is_readable(thread))
        return none;
    uintptr_t call = layout->newest_call ? python_word(thread, layout->newest_call) : 0;
    if (layout->call_has_frame && !python_can_read_frame(call))
        return none;
    uintptr_t frame = python_word(layout->call_has_frame ? call : thread, layout->at.newest_frame);
    atomic_thread_fence(memory_order_acquire);
    if (python.is_finalizing() && thread != python.running_thread())
        return none;
    return (struct python_top){frame, call};
}

static bool is_code(uintptr_t code)
{
    return python_can_read_frame(code) && is_readable(code + python.layout.at.instructions - 1) &&
           python_field(code, PYTHON_TYPE) == python.code_type;
}

/* Another thread may be replacing the array of copies, so reads of it are checked. */
static uintptr_t bytecode_of(uintptr_t frame, uintptr_t code)
{
    const struct python_layout *layout = &python.layout;
    int32_t index = layout->copies ? python_int(frame, layout->copy_index) : 0;
    uintptr_t entry = index <= 0 ? 0
                                 : python_word(code, layout->copies) + PYTHON_COPIES_ENTRIES +
                                       (size_t)index * sizeof entry;
    return entry && python_can_read_frame(entry) ? python_word(entry, 0)
                                                 : code + layout->at.instructions;
}

/* False for a frame that is still making its cells or its generator, or that is only a shim. */
static bool read_frame(uintptr_t frame, struct python_frame *out)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t code = python_word(frame, layout->at.code) & ~(uintptr_t)PYTHON_REFERENCE_TAGS;
    if (!is_code(code))
        return false;
    intptr_t offset;
    if (layout->runs == RUN_IS_ONE_FRAME) {
        offset = (intptr_t)python_int(frame, layout->at.place) * 2;
    } else {
        offset = (intptr_t)(python_word(frame, layout->at.place) - bytecode_of(frame, code));
        if (python_byte(frame, layout->at.owner) != PYTHON_OWNED_BY_GENERATOR &&
            offset < (intptr_t)python_int(code, layout->first_traceable) * 2)
            return false;
    }
    *out = (struct python_frame){code, offset < 0 ? 0 : (uint32_t)offset, 0};
    return true;
}

/* In 3.10, such a generator keeps its saved depth of values, and rests just before its YIELD_FROM.
 */
static bool is_passing_exception_on(uintptr_t frame)
{
    uintptr_t code = python_word(frame, python.layout.at.code);
    if (python_int(frame, PYTHON_310_STACK_DEPTH) <= 0 ||
        python_byte(frame, PYTHON_310_FRAME_STATE) != PYTHON_310_EXECUTING || !is_code(code))
        return false;
    uintptr_t bytecode = python_word(code, PYTHON_310_BYTECODE);
    size_t next = (size_t)(python_int(frame, python.layout.at.place) + 1) * 2;
    return next < python_field(bytecode, PYTHON_LENGTH) &&
           python_byte(bytecode, PYTHON_BYTES + next) == PYTHON_310_YIELD_FROM;
}

/* In 3.10 and 3.11, true for the oldest frame of this native call of the interpreter. `throw` links
 * in the frames of generators that wait in `yield from` or `await`, but makes no such call for
 * them. So they belong to the run of whoever threw. */
static bool starts_its_call(uintptr_t frame, uintptr_t call)
{
    const struct python_layout *layout = &python.layout;
    if (layout->runs == RUN_IS_ONE_FRAME)
        return !is_passing_exception_on(frame);
    if (layout->runs != RUN_STARTS_AT_FLAG || !python_byte(frame, layout->starts_run))
        return false;
    uintptr_t caller = python_word(frame, layout->at.previous);
    uintptr_t outer =
        call && python_can_read_frame(call) ? python_word(call, layout->previous_call) : 0;
    return !caller || !outer || !python_can_read_frame(outer) ||
           python_word(outer, layout->at.newest_frame) == caller;
}

struct python_list python_list_frames(struct python_top top, struct python_frame *frames,
                                      unsigned most)
{
    const struct python_layout *layout = &python.layout;
    struct python_list list = {0};
    uint32_t anchored = 0;
    uintptr_t frame = top.frame, call = top.call;
    /* Past the last frame that is wanted, it goes on only to find the anchor of that one's run. */
    for (unsigned seen = 0; frame && seen < LONGEST_RUN && python_can_read_frame(frame); seen++) {
        list.is_cut = seen >= most;
        if (list.is_cut && anchored == list.count)
            break;
        bool is_entry = layout->runs == RUN_STARTS_AT_ENTRY_FRAME &&
                        python_byte(frame, layout->at.owner) >= PYTHON_OWNED_BY_ENTRY;
        bool starts_call = starts_its_call(frame, call);
        if (!is_entry && !list.is_cut)
            list.count += read_frame(frame, &frames[list.count]);
        while ((is_entry || starts_call) && anchored < list.count)
            frames[anchored++].anchor = is_entry ? frame : call;
        if (starts_call && call)
            call = python_can_read_frame(call) ? python_word(call, layout->previous_call) : 0;
        frame = python_word(frame, layout->at.previous);
    }
    list.is_cut |= frame != 0;
    return list;
}

enum { LONGEST_TABLE = 1 << 28, LONGEST_CHARACTER = 4 };

static bool can_read(uintptr_t start, size_t size)
{
    for (uintptr_t at = start; at < start + size; at = (at | ((1 << READABLE_SHIFT) - 1)) + 1)
        if (!is_readable(at))
            return false;
    return start + size >= start;
}

/* A surrogate stands for a byte of a file's name that was no UTF-8, and becomes that again. */
static char *put_character(char *out, uint32_t character)
{
    if ((character > 0 && character < 0x80) || (character >= 0xDC80 && character <= 0xDCFF)) {
        *out++ = (char)(character & 0xFF);
        return out;
    }
    if (!character || character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF))
        character = 0xFFFD;
    unsigned rest = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)((0xFF80U >> rest | character >> 6 * rest) & 0xFF);
    while (rest-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * rest & 0x3F));
    return out;
}

void python_copy_text(uintptr_t code, size_t field, char *out, size_t size)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t text = python_word(code, field);
    memcpy(out, "?", sizeof "?");
    if (text % 8 != 0 || !can_read(text, layout->ascii_text))
        return;
    unsigned state =
        (unsigned)python_int(text, PYTHON_TEXT_STATE + layout->longer_header) >> layout->text_shift;
    unsigned width = state & PYTHON_TEXT_WIDTH;
    uintptr_t at = text + (state & PYTHON_TEXT_IS_ASCII ? layout->ascii_text : layout->wide_text);
    /* An instance of a subclass keeps its characters elsewhere. */
    if (!(state & PYTHON_TEXT_IS_COMPACT)) {
        if (!can_read(text, layout->wide_text + sizeof at))
            return;
        at = python_word(text, layout->wide_text);
    } else if (python_field(text, PYTHON_TYPE) != python.text_type) {
        return;
    }
    size_t length = python_field(text, PYTHON_LENGTH);
    length = length < size ? length : size;
    if (!length || (width != 1 && width != 2 && width != 4) || !can_read(at, length * width))
        return;
    for (const char *end = out + size - LONGEST_CHARACTER; length > 0 && out < end; length--) {
        uint32_t character = 0;
        memcpy(&character, (const void *)at, width);
        out = put_character(out, character);
        at += width;
    }
    *out = '\0';
}

/* One entry of a table. */
struct span {
    uint32_t size; /* In the table. */
    uint32_t bytes;
    int32_t lines; /* Added to the line before. */
    bool has_line;
};

/* 3.10: the bytes of code that it covers, and a signed byte. */
static struct span read_pair(const uint8_t *entry, size_t left)
{
    bool has_line = left >= 2 && entry[1] != 0x80;
    return (struct span){2, entry[0], has_line ? (int8_t)entry[1] : 0, has_line};
}

/* Later: a byte with its top bit set gives the form and the length, and operands follow. */
static struct span read_location(const uint8_t *entry, size_t left)
{
    enum { SAME_LINE = 10, FIRST_WITH_NUMBER = 13, NO_LINE = 15 };
    unsigned form = entry[0] >> 3 & 15;
    struct span span = {1, ((entry[0] & 7U) + 1) * 2, 0, form != NO_LINE};
    while (span.size < left && entry[span.size] < 0x80)
        span.size++;
    if (form >= SAME_LINE && form < FIRST_WITH_NUMBER) {
        span.lines = (int32_t)form - SAME_LINE;
    } else if (form >= FIRST_WITH_NUMBER && form != NO_LINE) {
        uint32_t number = 0;
        for (unsigned i = 1; i < span.size && i <= 5; i++) {
            number |= (entry[i] & 0x3FU) << 6 * (i - 1);
            if (!(entry[i] & 0x40))
                break;
        }
        span.lines = number & 1 ? -(int32_t)(number >> 1) : (int32_t)(number >> 1);
    }
    return span;
}

uint32_t python_line_at(uintptr_t code, uint32_t offset, struct python_line_cursor *cursor)
{
    uintptr_t table = python_word(code, python.layout.at.lines);
    size_t bytes_at = PYTHON_BYTES + python.layout.longer_header;
    if (table % 8 != 0 || !can_read(table, bytes_at) ||
        python_field(table, PYTHON_TYPE) != python.bytes_type)
        return 0;
    size_t size = python_field(table, PYTHON_LENGTH);
    if (size > LONGEST_TABLE || !can_read(table + bytes_at, size))
        return 0;
    if (offset < cursor->offset)
        *cursor = (struct python_line_cursor){0};
    while (cursor->position < size) {
        const uint8_t *entry = (const uint8_t *)(table + bytes_at) + cursor->position;
        struct span span = python.layout.runs == RUN_IS_ONE_FRAME
                               ? read_pair(entry, size - cursor->position)
                               : read_location(entry, size - cursor->position);
        int64_t lines = (int64_t)cursor->lines + span.lines;
        if (offset - cursor->offset < span.bytes) {
            int64_t line = python_int(code, python.layout.at.first_line) + lines;
            return span.has_line && line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
        }
        *cursor = (struct python_line_cursor){cursor->position + span.size,
                                              cursor->offset + span.bytes, (int32_t)lines};
    }
    return 0;
}
