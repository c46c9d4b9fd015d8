// A server with a start-up spike, a cache that grows until its destructor frees it, and a leak of
// under 1% of the heap. With "term" it dies of SIGTERM. -DFIXED mends the leak and moves every
// line; -DWRAPPED sends all three through one wrapper.
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <unistd.h>
#include <vector>

#ifdef FIXED
#line 100
#endif

#ifdef WRAPPED
static void *grab(std::size_t size)
{
    void *block = std::malloc(size);
    if (!block)
        std::abort();
    return block;
}
#else
#define grab std::malloc
#endif

using Block = std::unique_ptr<void, decltype(&std::free)>;
static void *volatile escape;

static void read_configuration()
{
    std::vector<Block> pieces;
    pieces.reserve(400);
    for (int i = 0; i < 400; i++)
        pieces.emplace_back(grab(100000), std::free);
}

static void cache_response(std::map<int, Block> &cache, int id)
{
    cache.emplace(id, Block(grab(2000), std::free));
}

static void log_request(int id)
{
    void *entry = escape = grab(100);
#ifndef FIXED
    if (id % 10 == 0)
        return;
#endif
    (void)id;
    std::free(entry);
}

int main(int argc, char **argv)
{
    std::map<int, Block> cache;
    read_configuration();
    for (int id = 0; id < 6000; id++) {
        cache_response(cache, id);
        log_request(id);
        if (id % 50 == 0)
            usleep(2000);
    }
    usleep(20000);
    if (argc > 1 && std::strcmp(argv[1], "term") == 0)
        std::raise(SIGTERM);
    return 0;
}
