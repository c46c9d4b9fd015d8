/* `new T[0]` gives a pointer just past its block. Of each pair of arrays, one is lost; with an
 * argument, none is. */
#include <cstdlib>

template <int alignment> struct alignas(alignment) item {
    ~item()
    {
        std::abort();
    }
};

void *volatile kept[2][3];
volatile int count;

__attribute__((noinline)) static void make(bool keeps_all)
{
    for (int round = 0; round < 2; round++) {
        kept[keeps_all ? round : 0][0] = new item<8>[count];
        kept[keeps_all ? round : 0][1] = new item<16>[count];
        kept[keeps_all ? round : 0][2] = new item<64>[count];
    }
}

__attribute__((noinline)) static void scrub()
{
    char room[16384] = {0};
    __asm__ volatile("" : : "r"(room) : "memory");
}

int main(int words, char **)
{
    make(words > 1);
    scrub();
}
