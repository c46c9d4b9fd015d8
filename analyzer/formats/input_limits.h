/* What the readers refuse. Each limit is far above real files; docs/formats.md states them. */
#pragma once

#include <stdint.h>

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
