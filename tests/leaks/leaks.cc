// Blocks that C++ holds only by pointers into them, and one that it loses.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

struct Counted {
    ~Counted()
    {
        value = 0;
    }
    volatile long value = 1;
};
struct First {
    virtual ~First() = default;
    long a = 0;
};
struct Second {
    virtual ~Second() = default;
    long b = 0;
};
struct Both : First, Second {
};
struct Link {
    std::shared_ptr<Link> other;
};

namespace app
{
Counted *volatile array;
Second *volatile base;
char *volatile old_string;
std::map<int, std::string> *volatile names;
} // namespace app

__attribute__((noinline)) static void lose_a_cycle()
{
    auto one = std::make_shared<Link>();
    one->other = std::make_shared<Link>();
    one->other->other = one;
}

static void work()
{
    app::array = new Counted[7];
    app::base = new Both;
    auto *header = static_cast<uint64_t *>(calloc(1, 24 + 40 + 1));
    header[0] = 5;
    header[1] = 40;
    app::old_string = reinterpret_cast<char *>(header + 3);
    app::names = new std::map<int, std::string>;
    for (int i = 0; i < 1000; i++)
        (*app::names)[i] = std::string(100, 'x');
    lose_a_cycle();
}

int main()
{
    std::thread(work).join();
}
