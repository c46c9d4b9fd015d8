/* Loses a block of a different size by each allocation function, and from each kind of stack. */
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

void *volatile sink;

struct Pool {
    APART Pool()
    {
        sink = malloc(101);
    }
    APART void get()
    {
        sink = new char[102];
    }
};

struct alignas(64) Line {
    char bytes[192];
};

APART void connectPoolServer()
{
    sink = operator new(103);
}

static inline __attribute__((always_inline)) void inlined()
{
    sink = calloc(1, 104);
}

/* Each of these is called often enough to be remembered, from one and the same stack. */
APART void throughPointer()
{
    static void *(*volatile const functions[])(size_t) = {malloc,
                                                          valloc, operator new, operator new[] };
    for (volatile int i = 0; i < 40; i = i + 1)
        sink = functions[i % 4](1000 + i % 4);
}

APART void everyFunction()
{
    void *block;
    if (posix_memalign(&block, 64, 105) == 0)
        sink = block;
    sink = memalign(64, 106);
    sink = aligned_alloc(64, 128);
    sink = realloc(malloc(1), 107);
    sink = nullptr;
    sink = realloc(sink, 108);
    sink = reallocarray(malloc(1), 1, 109);
    sink = new (std::nothrow) char[110];
    sink = new Line;
    sink = strdup("a text that is lost");
    sink = new std::string(200, 'x');
    inlined();
}

struct Early {
    APART Early()
    {
        sink = malloc(116);
    }
} early;

APART void late()
{
    sink = malloc(117);
    sink = nullptr;
}

APART void wipeStack()
{
    volatile char bytes[20000];
    for (auto &byte : bytes)
        byte = 0;
}

int main()
{
    atexit(late);
    Pool().get();
    connectPoolServer();
    throughPointer();
    everyFunction();
    std::thread([] { sink = calloc(1, 114); }).join();
    sink = nullptr;
    wipeStack();
}
