/* Holds blocks from functions that are hard to name, then waits for the end of its input. */
#include <stdlib.h>
#include <unistd.h>

#ifndef HIDDEN
#define HIDDEN hidden_helper
#endif

void *volatile kept;

void exported(void);

static inline __attribute__((always_inline)) void inner_step(void)
{
    kept = malloc(3000); /* inner_step allocates */
}

static inline __attribute__((always_inline)) void outer_step(void)
{
    inner_step(); /* outer_step calls */
}

__attribute__((noinline)) void exported(void)
{
    outer_step(); /* exported calls */
}

/* The shortest of these names is the one shown. */
void exported_under_a_longer_name(void) __attribute__((alias("exported")));

/* It follows an exported function, whose name it must never get once it is stripped. */
static __attribute__((noinline)) void HIDDEN(void)
{
    kept = malloc(5000); /* the helper allocates */
}

int main(void)
{
    exported(); /* main calls exported */
    HIDDEN();   /* main calls the helper */
    char byte = '!';
    return write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0;
}
