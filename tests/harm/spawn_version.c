/* Spawns its argument and prints the error. glibc's first posix_spawn hands a file that has no
 * format to the shell, and the present one refuses it. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(OLDEST)
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

int main(int count, char **words)
{
    pid_t child;
    int error = count == 2 ? posix_spawn(&child, words[1], NULL, NULL, words + 1, environ) : -1;
    wait(NULL);
    printf("%d\n", error);
    return 0;
}
