/* Starts so many children, one after another, that each hold 2 MiB. Then it prints its id, and
 * waits for the end of its input. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile held;

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
        if (fork() == 0) {
            held = malloc(2 << 20);
            exit(0);
        }
        wait(NULL);
    }
    printf("%d\n", (int)getpid());
    fflush(stdout);
    return getchar() != EOF;
}
