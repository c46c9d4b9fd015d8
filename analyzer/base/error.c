#include "analyzer/base/error.h"

#include <libiberty/libiberty.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/base/text.h"

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->hint = NULL;
    return false;
}

bool error_name_file(struct error *error, const char *path)
{
    struct error cause = *error;
    error_set(error, "%s: %s", path, cause.message);
    error->hint = cause.hint;
    return false;
}

void error_print(const struct error *error)
{
    notice("%s", error->message);
    if (error->hint)
        fprintf(stderr, "hint: %s\n", error->hint);
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = xvasprintf(format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "massline: %s\n", line);
    free(line);
}
