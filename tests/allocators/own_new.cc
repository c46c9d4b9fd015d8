// operator new takes from a private arena. Its callers see it, and so know which registers it uses.
#include <cstddef>
#include <cstdlib>
#include <new>

#ifndef KEEP
#define KEEP __attribute__((noinline))
#endif

constexpr std::size_t capacity = 64 << 20;
alignas(16) static char room[capacity];
static char *arena = room;
static std::size_t used;

KEEP void *operator new(std::size_t size)
{
#ifdef THROWS
    if (size > capacity)
        throw std::bad_alloc();
#endif
    return arena + (used += size) - size;
}
KEEP void operator delete(void *block) noexcept
{
    used += block == arena + 1;
}
KEEP void operator delete(void *block, std::size_t) noexcept
{
    used += block == arena + 2;
}

struct Tile {
    char pixels[1 << 20];
};
static Tile *volatile kept;

__attribute__((noinline)) double make_tiles(double a, double b, long c, long d)
{
    for (int i = 0; i < 32; i++) {
        kept = new Tile;
        a = a * b + static_cast<double>(c += d);
    }
    delete kept;
    return a;
}

int main(int count, char **)
{
#ifdef FROM_MALLOC
    arena = static_cast<char *>(malloc(capacity));
#endif
#ifdef THROWS
    try {
        kept = static_cast<Tile *>(::operator new(capacity + count));
    } catch (const std::bad_alloc &) {
        kept = nullptr;
    }
#endif
    return make_tiles(count, count, count, count) == 1 + 32 + 528 ? 0 : 1;
}
