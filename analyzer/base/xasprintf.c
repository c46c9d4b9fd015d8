/* These take the place of libiberty's, which size their result with a parser of their own. It does
 * not know %zu, so it then takes the wrong argument for a later %s, and crashes. */
#include <libiberty/libiberty.h>
#include <stdarg.h>
#include <stdio.h>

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
