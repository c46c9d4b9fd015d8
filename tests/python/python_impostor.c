/* Exports as little of CPython as makes it seem to be the VERSION that it is compiled with. */
#include <stdlib.h>

#ifndef VERSION
#define VERSION "3.11.0"
#endif

static void *volatile kept;

const char *Py_GetVersion(void)
{
    return VERSION " (main)";
}

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) /* NOLINT */
{
    kept = malloc(1000);
}

int main(void)
{
    _PyEval_EvalFrameDefault();
    return 0;
}
