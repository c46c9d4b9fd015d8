// Functions that share a bare name. Each holds as many MiB as its comment says. With an argument,
// 7 MiB move from the first of each kind to the second.
#include <cstdlib>

void *volatile kept;
int moved_mib;

#define HOLD(mib) (kept = std::malloc(static_cast<std::size_t>(mib) << 20))

extern "C" void start_disk();
extern "C" void start_net();

struct Mesh {
    void init()
    {
        HOLD(16 - moved_mib);
    } // 16
};

struct Audio {
    void init()
    {
        HOLD(8 + moved_mib);
    } // 8
};

namespace
{
struct Script {
    void init()
    {
        HOLD(3);
    } // 3
};
} // namespace

namespace level
{
static void load(int)
{
    HOLD(20 - moved_mib);
} // 20

static void load(double)
{
    HOLD(21 + moved_mib);
} // 21
} // namespace level

struct Table {
    void fill(int)
    {
        HOLD(30 - moved_mib);
    } // 30
    void fill(double)
    {
        HOLD(31 + moved_mib);
    } // 31
};

int main(int count, char **)
{
    moved_mib = count > 1 ? 7 : 0;
    auto first = [] { HOLD(10 - moved_mib); };  // 10
    auto second = [] { HOLD(11 + moved_mib); }; // 11
    Mesh().init();
    Audio().init();
    Script().init();
    level::load(1);
    level::load(1.0);
    Table().fill(1);
    Table().fill(1.0);
    first();
    second();
    start_disk();
    start_net();
}
