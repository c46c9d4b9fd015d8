#include "analyzer/render/markdown.h"

#include <libiberty/libiberty.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 110,
    OPEN_LINES = 40,    /* The rest is folded away. */
    MOST_BYTES = 30000, /* With its fences, that fits in GitHub's 65,536 characters. */
};

struct terminal markdown_begin(struct markdown *markdown)
{
    if (!(markdown->stream = open_memstream(&markdown->text, &markdown->size)))
        xmalloc_failed(0);
    struct terminal terminal = terminal_open(markdown->stream);
    terminal.width = WIDTH;
    terminal.unicode = setlocale(LC_CTYPE, "C.UTF-8") || terminal.unicode;
    return terminal;
}

/* Only a run of backticks as long as the fence can close it. */
static void print_block(const char *start, const char *end)
{
    size_t fence = 3, run = 0;
    for (const char *at = start; at < end; at++) {
        run = *at == '`' ? run + 1 : 0;
        fence = run >= fence ? run + 1 : fence;
    }
    char *ticks = memset(xcalloc(fence + 1, 1), '`', fence);
    printf("\n%stext\n%.*s%s\n", ticks, (int)(end - start), start, ticks);
    free(ticks);
}

/* The end of at most that many whole lines, none of which passes `limit`. */
static const char *after_lines(const char *text, size_t count, const char *limit)
{
    for (const char *end; count > 0 && (end = memchr(text, '\n', (size_t)(limit - text))); count--)
        text = end + 1;
    return text;
}

void markdown_end(struct markdown *markdown, const char *verdict)
{
    fclose(markdown->stream);
    const char *text = markdown->text;
    const char *limit = text + (markdown->size < MOST_BYTES ? markdown->size : MOST_BYTES);
    const char *fold = after_lines(text, OPEN_LINES, limit);
    const char *end = after_lines(fold, MOST_BYTES, limit);
    if (verdict)
        printf("**massline: %s**\n", verdict);
    if (verdict && fold > text)
        print_block(text, fold);
    if (verdict && end > fold) {
        puts("\n<details><summary>More</summary>");
        print_block(fold, end);
        puts("\n</details>");
    }
    if (verdict && *end)
        puts("\nThe rest is too long for a comment; run the command without `--markdown`.");
    free(markdown->text);
}
