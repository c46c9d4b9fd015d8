/* Built once, and copied under many names. */
#include <stdlib.h>

static void *volatile table;

void plugin_configure(size_t bytes)
{
    table = malloc(bytes);
}
