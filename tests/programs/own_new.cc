// operator new takes from a private arena. Its callers see it, and so know which registers it uses.
#include <cstddef>
#include <new>

#ifndef KEEP
#define KEEP __attribute__((noinline))
#endif

alignas(16) static char arena[64 << 20];
static std::size_t used;

KEEP void *operator new(std::size_t size)
{
#ifdef THROWS
    if (size > sizeof arena)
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
#ifdef THROWS
    try {
        kept = static_cast<Tile *>(::operator new(sizeof arena + count));
    } catch (const std::bad_alloc &) {
        kept = nullptr;
    }
#endif
    return make_tiles(count, count, count, count) == 1 + 32 + 528 ? 0 : 1;
}
