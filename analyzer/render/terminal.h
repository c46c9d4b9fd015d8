/* Text for people. Whatever goes through here is safe to show, and fits the line. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_HEADING, STYLE_ALERT, STYLE_GOOD };

struct terminal {
    FILE *out;
    int width;
    bool colour;
    bool unicode;
    bool uncut; /* Lines may run past the width. */
    int column; /* Where the next character goes. */
};

/* Takes the width from COLUMNS or the device, colour from NO_COLOR and TERM, and the character set
 * from the locale, whose LC_CTYPE it makes the process's. */
struct terminal terminal_open(FILE *out);

/* Adds to the line. Unprintable characters become '?', and what does not fit an ellipsis. */
__attribute__((format(printf, 3, 4))) void
terminal_print(struct terminal *terminal, enum style style, const char *format, ...);

/* Adds a name in at most `columns`, cutting out its middle if need be. */
void terminal_print_name(struct terminal *terminal, enum style style, const char *name,
                         int columns);

/* Adds text that wraps at spaces to the present column, and ends the line. No word is cut. */
__attribute__((format(printf, 3, 4))) void
terminal_paragraph(struct terminal *terminal, enum style style, const char *format, ...);

/* Adds spaces up to the column. */
void terminal_move_to(struct terminal *terminal, int column);
void terminal_end_line(struct terminal *terminal);

/* The columns left on the line, and those that a text takes. */
int terminal_room(const struct terminal *terminal);
int terminal_columns(const char *text);

static inline const char *terminal_glyph(const struct terminal *terminal, const char *unicode,
                                         const char *ascii)
{
    return terminal->unicode ? unicode : ascii;
}
