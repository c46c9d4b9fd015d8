/* Users' text and numbers, made fit to show. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Small enough to return by value: printf("%s", text_bytes(n).text). */
struct short_text {
    char text[32];
};

/* "512 B", "1.5 KiB", "-92.3 MiB". */
struct short_text text_bytes(int64_t bytes);

/* "1,234,567". */
struct short_text text_count(int64_t count);

/* "850 us", "12.0 ms", "1.25 s", "2 min 05 s", "3 h 20 min". */
struct short_text text_duration(int64_t ns);

/* False if the text is NULL. */
static inline bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* True for a character of an identifier. */
static inline bool text_is_in_word(char character)
{
    return character == '_' || isalnum((unsigned char)character);
}

/* Overwrites control characters (C0, DEL and C1) with '?'. */
void text_make_printable(char *text);

/* Writes the text as text_make_printable would leave it. */
void text_put_printable(const char *text, FILE *stream);

/* Returns the word as a shell needs it, quoted only if it must be. The caller frees it. */
char *text_shell_word(const char *word);

/* One line on a terminal's stderr, for work that has taken over a second. */

void progress_begin(void);

/* Cheap enough to call a few thousand times a second. */
void progress_show(const char *doing, uint64_t done, uint64_t whole);

/* Erases the line of progress. */
void progress_end(void);
