/* Ways for RSS to differ from the heap, and requests that fail. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 64 << 20, BLOCK_BYTES = 1024, BLOCKS = BYTES / BLOCK_BYTES };

static void *volatile escape;
static void *blocks[BLOCKS];

static void fragment(void)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    for (int i = 0; i < BLOCKS; i++)
        if (i % 16 != 15)
            free(blocks[i]);
}

static void ask_too_much(size_t size)
{
    escape = malloc(size);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "fragment") == 0)
        fragment();
    if (strcmp(mode, "map") == 0)
        memset(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
               BYTES);
    if (strcmp(mode, "untouched") == 0)
        escape = malloc(BYTES);
    if (strcmp(mode, "fail") == 0)
        for (int i = 0; i < 3; i++)
            ask_too_much((size_t)1 << (i == 1 ? 61 : 60));
    for (int i = 0; i < 30; i++) {
        free(escape = malloc(10));
        usleep(10000);
    }
    return 0;
}
