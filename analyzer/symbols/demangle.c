#include "analyzer/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>

/* libiberty gives up at 1,024 characters, to spare the stack, but templates pass that easily. */
enum { LONGEST_SAFE_SYMBOL = 8192 };

static char *demangle_ada(const char *symbol)
{
    char *name = ada_demangle(symbol, DMGL_GNAT);
    if (name[0] != '<') /* That is how it says no. */
        return name;
    free(name);
    return NULL;
}

char *demangle(const char *symbol, bool is_ada)
{
    if (symbol[0] != '_' && !is_ada)
        return NULL;
    size_t length = strcspn(symbol, "@");
    char *stem = xstrndup(symbol, length);
    int style = DMGL_AUTO | DMGL_ANSI | DMGL_PARAMS;
    char *name =
        cplus_demangle(stem, length <= LONGEST_SAFE_SYMBOL ? style | DMGL_NO_RECURSE_LIMIT : style);
    if (!name && is_ada)
        name = demangle_ada(stem);
    free(stem);
    return name && symbol[length] ? reconcat(name, name, symbol + length, NULL) : name;
}

char *number_closure(const char *name, const char *dwarf_name)
{
    static const char unnumbered[] = "{{closure}}";
    if (!dwarf_name || dwarf_name[0] != '{' || strlen(name) < strlen(unnumbered))
        return NULL;
    size_t kept = strlen(name) - strlen(unnumbered);
    if (strcmp(name + kept, unnumbered) != 0)
        return NULL;
    return xasprintf("%.*s%.*s", (int)kept, name, (int)strcspn(dwarf_name, "<"), dwarf_name);
}
