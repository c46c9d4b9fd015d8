/* Options of the form --name=value, driven by tables that also feed --help and the completions.
 * The library uses this inside malloc, so nothing here allocates, locks, or depends on the locale.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OPTION_LIST_LIMIT = 256, OPTION_MESSAGE_SIZE = 512 };

struct option_list {
    const char *items[OPTION_LIST_LIMIT];
    size_t count;
};

/* Each kind names the type of the field that it sets. Text points into the parsed words. */
enum option_kind {
    OPTION_FLAG,    /* bool; takes no value */
    OPTION_YES_NO,  /* bool */
    OPTION_INTEGER, /* int64_t, from min to max */
    OPTION_PERCENT, /* double, from min to max; a trailing % is allowed */
    OPTION_SECONDS, /* double, from min to max; also 500ms, 30s, 5m, 1h, 7d */
    OPTION_SIZE,    /* int64_t bytes: 1000, 64MiB, 1.5GB */
    OPTION_CHOICE,  /* an enum: the index of the value in `value`, which reads "a|b|c" */
    OPTION_TEXT,    /* const char * */
    OPTION_LIST,    /* struct option_list; may be repeated */
    OPTION_IGNORED, /* no field; accepted with or without a value */
};

/* A table ends with a row that has no name. */
struct option_spec {
    const char *name; /* Without the dashes. */
    char letter;      /* The short form, or 0. */
    enum option_kind kind;
    size_t offset;     /* Of the field. */
    const char *value; /* The value's name in the help, such as FILE or N. */
    const char *help;
    int64_t min, max;
};

/* A table, and where its struct lies within the caller's. A list ends with a NULL table. */
struct option_group {
    const struct option_spec *specs;
    size_t offset;
};

/* Parses the option at words[0] into `values`. Returns how many words it took (2 for "-o OUT"), or
 * 0 with the cause in `message`, which suggests the nearest name after a typing error. */
int option_parse(const struct option_group *groups, void *values, char *const *words,
                 char message[OPTION_MESSAGE_SIZE]);

/* Reads a size as OPTION_SIZE does. */
bool option_parse_size(const char *text, int64_t *bytes);

/* Reads a number from 0 to 100 as OPTION_PERCENT does. */
bool option_parse_percent(const char *text, double *percent);

/* Splits text in place into NULL-terminated words, with shell-style quotes and no expansion.
 * Returns the count, or -1 with the cause in `message`. */
int option_split_words(char *text, char **words, size_t capacity,
                       char message[OPTION_MESSAGE_SIZE]);

/* Finds the name that a mistyped word was meant to be. Allocates nothing. */

/* Fill in the word and its length, then offer every name. */
struct spelling {
    const char *word;
    size_t length;
    const char *nearest; /* NULL while no name is near enough to suggest. */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, const char *name);
