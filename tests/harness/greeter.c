/* Built in the ways that keep a preload out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char *volatile greeting = strdup("hello");
    puts(greeting);
    free(greeting);
    return 5;
}
