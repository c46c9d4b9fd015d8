/* The bytes of a profile: from a file or standard input, gunzipped, without a byte order mark. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

#include "analyzer/base/array.h"
#include "analyzer/base/error.h"

struct input {
    const char *name; /* For messages. */
    struct error *error;
    bool failed;       /* The error is set, and nothing more will be read. */
    bool cut_short;    /* A compressed stream ended too soon. */
    bool unterminated; /* The latest line ended with the file, not with a newline. */
    size_t line_number;

    gzFile file;
    ARRAY(char) buffer; /* Unread from `position` on, and followed by a NUL. */
    size_t position;
    uint64_t stored_bytes, total_bytes; /* On disk; and read so far, after decompression. */
};

/* Also reads the start of the file into the buffer. Close the input even after a failure. */
bool input_open(struct input *input, const char *path, struct error *error);
void input_close(struct input *input);

/* Refuses a file that is too large without reading it. A pipe fails once it has given too much. */
bool input_check_size(struct input *input);

/* Returns the next line without its LF or CRLF, valid until the next call; NULL at the end or after
 * a failure. */
char *input_line(struct input *input);

/* Brings all the rest into the buffer. */
bool input_read_all(struct input *input);

/* Sets the error to "NAME:LINE: CAUSE", or to "NAME: CAUSE" while line_number is 0. Only the first
 * failure counts. Returns false. */
__attribute__((format(printf, 2, 3))) bool input_fail(struct input *input, const char *format, ...);

/* What the readers refuse. Each limit is far above real files; docs/formats.md states them. */

enum {
    LIMIT_FILE_GIB = 2,            /* After decompression. */
    LIMIT_LINE_MIB = 16,           /* Of a Massif file. */
    LIMIT_DEPTH = 16384,           /* Calls in one stack, inlined ones included. */
    LIMIT_SNAPSHOTS = 1000000,     /* With or without a tree. */
    LIMIT_ROWS = 50000000,         /* Tree nodes, or rows of any one table of the model. */
    LIMIT_RECORDS = 5000000,       /* Threads, modules or warnings. */
    LIMIT_RECORD_VALUES = 1000000, /* In one JSON record, such as the command. */
};

/* The largest count of bytes or blocks: a few of them can be added without overflow. */
#define LIMIT_FIGURE ((int64_t)1 << 60)
