/* These take the place of libiberty's. A large profile's tables are walked at random just after
 * they are made, so with small pages a fifth of the time went to page faults and TLB misses. */
#include <libiberty/libiberty.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_BLOCK_BYTES = 4 << 20 };

/* xexit first calls what xatexit was given, which may end the process in a way of its own. */
void xmalloc_failed(size_t size)
{
    (void)size;
    fputs("massline: out of memory\n", stderr);
    xexit(EXIT_FAILURE);
}

static void *checked(void *block, size_t size)
{
    if (!block)
        xmalloc_failed(size);
    if (size >= HUGE_BLOCK_BYTES) {
        /* The whole mapping, since one that is split in two can no longer be moved by realloc. */
        size_t lead = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - lead, lead + malloc_usable_size(block), MADV_HUGEPAGE);
    }
    return block;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

void *xcalloc(size_t count, size_t size)
{
    return checked(count && size ? calloc(count, size) : calloc(1, 1), count * size);
}

void *xrealloc(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1), size);
}

/* These take the place of libiberty's, which size their result with a parser of their own. It does
 * not know %zu, so it then takes the wrong argument for a later %s, and crashes. */

char *xvasprintf(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        xmalloc_failed(0);
    return text;
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}
