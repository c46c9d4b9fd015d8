// Uses whichever allocator it is linked with. With an argument, it first waits to be attached to.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>
#include <string>
#include <thread>

#include <unistd.h>

struct Tile {
    char pixels[1 << 20];
};
struct alignas(256) Aligned {
    char bytes[512];
};
static void *volatile kept;

__attribute__((noinline)) void make_tiles()
{
    for (int i = 0; i < 32; i++)
        kept = new Tile;
}

__attribute__((noinline)) void churn()
{
    std::map<int, std::string> texts;
    for (int i = 0; i < 5000; i++)
        texts[i] = std::string(100, 'x');
    delete static_cast<Aligned *>(kept = new Aligned);
    delete[] static_cast<char *>(kept = new (std::nothrow) char[77]);
    free(kept = realloc(kept = calloc(10, 10), 9000));
    free(kept = aligned_alloc(64, 640));
    try {
        kept = ::operator new (size_t{1} << 60);
    } catch (const std::bad_alloc &) {
        kept = new char[5];
    }
}

int main(int count, char **)
{
    char byte;
    if (count > 1 &&
        (dprintf(STDOUT_FILENO, "%d\n", getpid()) < 0 || read(STDIN_FILENO, &byte, 1) != 1))
        return 1;
    make_tiles();
    std::thread(churn).join();
    return count > 1 && (dprintf(STDOUT_FILENO, "done\n") < 0 || read(STDIN_FILENO, &byte, 1) != 0);
}
