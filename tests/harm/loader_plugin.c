/* A plug-in whose allocating function is named by -DNAME, and has a frame of -DFRAME bytes. */
#include <stdlib.h>

#ifndef NAME
#define NAME in_plugin
#endif
#ifndef FRAME
#define FRAME 200
#endif

void *plugin_allocate(size_t size);
void plugin_free(void *block);

__attribute__((noinline)) static void *NAME(size_t size)
{
    volatile char frame[FRAME];
    frame[0] = 0;
    char *block = malloc(size);
    return block + frame[0];
}

void *plugin_allocate(size_t size)
{
    void *volatile block = NAME(size);
    return block;
}

void plugin_free(void *block)
{
    free(block);
}
