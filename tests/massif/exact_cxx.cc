// Containers, static constructors and every form of new. The peak lives for one call.
#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <vector>

extern "C" void *library_allocate(std::size_t size);

namespace
{
struct alignas(128) Wide {
    char bytes[384];
};

struct Tree {
    explicit Tree(int levels) : label(20 + levels, 'x')
    {
        if (levels > 0) {
            left = std::make_unique<Tree>(levels - 1);
            right = std::make_unique<Tree>(levels / 2);
        }
    }
    std::string label;
    std::unique_ptr<Tree> left, right;
};

const std::vector<long> built_before_main(500);
void *volatile kept[7];

__attribute__((noinline)) void every_new()
{
    kept[0] = new long;
    kept[1] = new char[700];
    kept[2] = new (std::nothrow) double;
    kept[3] = new (std::nothrow) char[900];
    kept[4] = new Wide;
    kept[5] = new (std::nothrow) Wide[3];
    kept[6] = library_allocate(4321);
}

__attribute__((noinline)) void spike()
{
    char *volatile block = new char[1000000];
    delete[] block;
}
} // namespace

int main()
{
    Tree tree(5);
    std::map<int, std::vector<std::string>> index;
    auto add = [&index](int key) { index[key % 17].emplace_back(30 + key, 'y'); };
    for (int key = 0; key < 200; key++)
        add(key);
    every_new();
    spike();
    return 0;
}
