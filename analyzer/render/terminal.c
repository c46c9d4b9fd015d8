#include "analyzer/render/terminal.h"

#include <langinfo.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { PIPE_WIDTH = 100, MIN_WIDTH = 40, MAX_WIDTH = 1000 };

static const char *const style_codes[] = {
    [STYLE_STRONG] = "1",   [STYLE_FAINT] = "2", [STYLE_HEADING] = "1;36",
    [STYLE_ALERT] = "1;31", [STYLE_GOOD] = "32",
};

struct character {
    size_t length;
    int columns;
    bool printable;
};

static int width_of(FILE *out)
{
    const char *columns = getenv("COLUMNS");
    long width = columns ? strtol(columns, NULL, 10) : 0;
    struct winsize size;
    if (width <= 0 && ioctl(fileno(out), TIOCGWINSZ, &size) == 0)
        width = size.ws_col;
    if (width <= 0)
        return PIPE_WIDTH;
    if (width < MIN_WIDTH)
        return MIN_WIDTH;
    return width > MAX_WIDTH ? MAX_WIDTH : (int)width;
}

struct terminal terminal_open(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *type = getenv("TERM");
    setlocale(LC_CTYPE, "");
    return (struct terminal){
        .out = out,
        .width = width_of(out),
        .colour = isatty(fileno(out)) && !(no_colour && *no_colour) &&
                  !(type && strcmp(type, "dumb") == 0),
        .unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
    };
}

static struct character next_character(const char *text)
{
    wchar_t wide = 0;
    size_t length = mbrtowc(&wide, text, strnlen(text, MB_LEN_MAX), &(mbstate_t){0});
    if (length > MB_LEN_MAX)
        return (struct character){1, 1, false};
    bool reorders_text = (wide >= 0x202A && wide <= 0x202E) || (wide >= 0x2066 && wide <= 0x2069);
    int columns = reorders_text ? -1 : wcwidth(wide);
    return (struct character){length, columns < 0 ? 1 : columns, columns >= 0};
}

int terminal_columns(const char *text)
{
    int columns = 0;
    while (*text) {
        struct character character = next_character(text);
        columns += character.columns;
        text += character.length;
    }
    return columns;
}

int terminal_room(const struct terminal *terminal)
{
    return terminal->uncut ? INT_MAX / 2 : terminal->width - terminal->column;
}

/* Writes the characters that lie between two columns of the text. */
static void write_part(struct terminal *terminal, const char *text, int from, int to)
{
    for (int column = 0; *text;) {
        struct character character = next_character(text);
        if (column + character.columns > to)
            break;
        if (column >= from) {
            fwrite(character.printable ? text : "?", 1, character.printable ? character.length : 1,
                   terminal->out);
            terminal->column += character.columns;
        }
        column += character.columns;
        text += character.length;
    }
}

/* If the text needs more than `room`, an ellipsis stands for all but its start and its last `tail`
 * columns. */
static void write_text(struct terminal *terminal, enum style style, const char *text, int room,
                       int tail)
{
    const char *ellipsis = terminal_glyph(terminal, "…", "...");
    int columns = terminal_columns(text);
    int head = room - tail - terminal_columns(ellipsis);
    bool styled = terminal->colour && style != STYLE_PLAIN;
    if (styled)
        fprintf(terminal->out, "\033[%sm", style_codes[style]);
    if (columns <= room) {
        write_part(terminal, text, 0, INT_MAX);
    } else if (head >= 0) {
        write_part(terminal, text, 0, head);
        write_part(terminal, ellipsis, 0, INT_MAX);
        write_part(terminal, text, columns - tail, INT_MAX);
    }
    if (styled)
        fputs("\033[0m", terminal->out);
}

void terminal_print(struct terminal *terminal, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    write_text(terminal, style, text, terminal_room(terminal), 0);
    free(text);
}

void terminal_print_name(struct terminal *terminal, enum style style, const char *name, int columns)
{
    if (terminal->uncut || columns > terminal_room(terminal))
        columns = terminal_room(terminal);
    write_text(terminal, style, name, columns, columns / 2);
}

void terminal_paragraph(struct terminal *terminal, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    int margin = terminal->column;
    char *rest = NULL;
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (terminal->column + terminal_columns(word) >= terminal->width &&
            terminal->column > margin)
            terminal_end_line(terminal);
        terminal_move_to(terminal, terminal->column > margin ? terminal->column + 1 : margin);
        write_text(terminal, style, word, INT_MAX, 0);
    }
    terminal_end_line(terminal);
    free(text);
}

void terminal_move_to(struct terminal *terminal, int column)
{
    for (; terminal->column < column && terminal_room(terminal) > 0; terminal->column++)
        fputc(' ', terminal->out);
}

void terminal_end_line(struct terminal *terminal)
{
    fputc('\n', terminal->out);
    terminal->column = 0;
}
