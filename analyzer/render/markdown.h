/* --markdown: a comment for a pull request. It has a verdict, and under that a view's usual text in
 * a block of code, where no name can become markup, a link or a mention. */
#pragma once

#include "analyzer/render/terminal.h"

#define MARKDOWN_SPEC(offset)                                                                      \
    {                                                                                              \
        "markdown", 0, OPTION_FLAG, offset, NULL, "write a short comment for a pull request", 0, 0 \
    }

/* The entries in each list of a report, unless --top says otherwise. */
enum { MARKDOWN_TOP = 3 };

struct markdown {
    FILE *stream;
    char *text;
    size_t size;
};

/* Returns the terminal for the view to print on. `markdown` must stay where it is. */
struct terminal markdown_begin(struct markdown *markdown);

/* Writes the comment to stdout. The verdict is markup, so it must hold no text of a profile's.
 * NULL writes nothing. */
void markdown_end(struct markdown *markdown, const char *verdict);
