/* Prints its PID, then obeys one letter at a time, and echoes each when it is done:
 * c holds 8 MiB, s holds 1 MiB, d drops the last block, e starts afresh by exec,
 * w holds 8 MiB and 4 bytes through one wrapper, x exits with status 3. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile last_block;

static __attribute__((noinline)) void fill_cache(void)
{
    last_block = malloc(8 << 20);
}

static __attribute__((noinline)) void open_session(void)
{
    last_block = malloc(1 << 20);
}

static __attribute__((noinline)) void grab(size_t size)
{
    last_block = malloc(size);
}

static __attribute__((noinline)) void large_client(void)
{
    grab(8 << 20);
}

static __attribute__((noinline)) void tiny_client(void)
{
    grab(4);
}

int main(void)
{
    char line[32];
    int length = snprintf(line, sizeof line, "%d\n", (int)getpid());
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        return 1;
    for (char letter; read(STDIN_FILENO, &letter, 1) == 1;) {
        if (letter == 'c')
            fill_cache();
        if (letter == 's')
            open_session();
        if (letter == 'w') {
            large_client();
            tiny_client();
        }
        if (letter == 'd') {
            free(last_block);
            last_block = NULL;
        }
        if (letter == 'e')
            execl("/proc/self/exe", "reborn", (char *)NULL);
        if (letter == 'x')
            return 3;
        if (write(STDOUT_FILENO, &letter, 1) != 1)
            return 1;
    }
    return 0;
}
