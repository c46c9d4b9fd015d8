/* Builds text in a fixed buffer, for code that runs inside malloc and so cannot use printf. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The buffer always holds a string; what does not fit is cut. */
struct bounded_text {
    char *buffer;
    size_t size, length;
    bool cut;
};

static inline struct bounded_text bounded_start(char *buffer, size_t size)
{
    buffer[0] = '\0';
    return (struct bounded_text){.buffer = buffer, .size = size};
}

static inline void bounded_add_part(struct bounded_text *text, const char *part, size_t length)
{
    size_t room = text->size - 1 - text->length;
    if (length > room) {
        length = room;
        text->cut = true;
    }
    memcpy(text->buffer + text->length, part, length);
    text->length += length;
    text->buffer[text->length] = '\0';
}

static inline void bounded_add(struct bounded_text *text, const char *part)
{
    bounded_add_part(text, part, strlen(part));
}

static inline void bounded_add_integer(struct bounded_text *text, int64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        digits[--start] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        digits[--start] = '-';
    bounded_add_part(text, digits + start, sizeof digits - start);
}

/* Adds a user's word in quotes, shortened so that it cannot crowd out the rest of a message. */
static inline void bounded_add_quoted(struct bounded_text *text, const char *word, size_t length)
{
    const size_t longest = 160;
    bounded_add(text, "'");
    bounded_add_part(text, word, length < longest ? length : longest);
    bounded_add(text, length > longest ? "...'" : "'");
}

/* Writes the message BEFORE'WORD'AFTER. Returns false, so that a caller can return it. */
static inline bool bounded_refusal(char *message, size_t size, const char *before, const char *word,
                                   const char *after)
{
    struct bounded_text text = bounded_start(message, size);
    bounded_add(&text, before);
    bounded_add_quoted(&text, word, strlen(word));
    bounded_add(&text, after);
    return false;
}
