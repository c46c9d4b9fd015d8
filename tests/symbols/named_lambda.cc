// gcc describes a lambda deep inside the function that defines it.
#include <cstdlib>

void *volatile kept;

namespace shop
{

inline __attribute__((always_inline)) void take(int bytes)
{
    kept = malloc(bytes); // take allocates
}

template <typename Item> struct Cart {
    __attribute__((noinline)) void fill(const Item &count)
    {
        auto add = [](int bytes) __attribute__((noinline))
        {
            take(bytes); // the lambda calls
        };
        add(1000 * count); // fill calls
        kept = nullptr;
    }
};

} // namespace shop

int main(int count, char **)
{
    shop::Cart<int>().fill(count); // main calls
}
