/* The tests copy this into two folders, each with a START of its own. */
#include <stdlib.h>

#ifndef START
#define START start_disk
#define MIB (40 - moved_mib)
#endif

extern void *volatile kept;
extern int moved_mib;

static void setup(void)
{
    kept = malloc((size_t)MIB << 20); /* 40 */
}

void START(void)
{
    setup();
}
