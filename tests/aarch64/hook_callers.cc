// Reaches the hooks in every way that gives them a different frame, from four threads: containers,
// a thrown exception, a fiber, and one call that leads to a different hook each time.
#include <malloc.h>
#include <ucontext.h>

#include <array>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define FRAME __attribute__((noinline)) static void
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

constexpr int ROUNDS = 100;

FRAME fill_map()
{
    std::map<int, std::string> names;
    for (int i = 0; i < ROUNDS; i++)
        names[i] = std::string(40, 'x');
    KEEP(&names);
}

FRAME throw_and_catch()
{
    try {
        throw std::runtime_error("a message that is copied to the heap");
    } catch (const std::runtime_error &error) {
        KEEP(error.what());
    }
}

FRAME call_any_hook(int round)
{
    static void *(*const volatile hooks[])(size_t, size_t) = {calloc, memalign, aligned_alloc};
    void *block = hooks[round % 3](16, 16);
    KEEP(block);
    free(block);
}

// Their frames differ by as little as those of two hooks may.
template <int WORDS> FRAME call_from_depth(int round)
{
    std::array<long, WORDS> room;
    call_any_hook(round);
    KEEP(room.data());
}

FRAME run_fiber()
{
    std::vector<char> stack(1 << 17);
    ucontext_t fiber, home;
    getcontext(&fiber);
    fiber.uc_stack = {stack.data(), 0, stack.size()};
    fiber.uc_link = &home;
    makecontext(&fiber, fill_map, 0);
    swapcontext(&home, &fiber);
}

FRAME work()
{
    fill_map();
    for (int round = 0; round < ROUNDS; round++) {
        call_from_depth<2>(round);
        call_from_depth<4>(round);
        call_from_depth<6>(round);
    }
    throw_and_catch();
    run_fiber();
    KEEP(0);
}

int main()
{
    std::array<std::thread, 4> threads;
    for (std::thread &thread : threads)
        thread = std::thread(work);
    for (std::thread &thread : threads)
        thread.join();
}
