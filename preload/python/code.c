#include "preload/python/code.h"

#include <string.h>

#include "preload/os/readable.h"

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
    unsigned state = python_byte(text, PYTHON_TEXT_STATE);
    unsigned width = state >> PYTHON_TEXT_KIND_SHIFT & 7;
    uintptr_t at = text + (state & PYTHON_TEXT_IS_ASCII ? layout->ascii_text : layout->wide_text);
    /* An instance of a subclass keeps its characters elsewhere. */
    if (!(state & PYTHON_TEXT_IS_COMPACT)) {
        if (!can_read(text, layout->wide_text + sizeof at))
            return;
        at = python_word(text, layout->wide_text);
    } else if (python_word(text, PYTHON_TYPE) != python.text_type) {
        return;
    }
    size_t length = python_word(text, PYTHON_LENGTH);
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
    if (table % 8 != 0 || !can_read(table, PYTHON_BYTES) ||
        python_word(table, PYTHON_TYPE) != python.bytes_type)
        return 0;
    size_t size = python_word(table, PYTHON_LENGTH);
    if (size > LONGEST_TABLE || !can_read(table + PYTHON_BYTES, size))
        return 0;
    if (offset < cursor->offset)
        *cursor = (struct python_line_cursor){0};
    while (cursor->position < size) {
        const uint8_t *entry = (const uint8_t *)(table + PYTHON_BYTES) + cursor->position;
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
