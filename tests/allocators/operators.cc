// C++'s allocation: every form, failure, and (with -DREPLACED) the program's own operators.
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "scenario.h"

static int replaced_calls;

#ifdef REPLACED
constexpr size_t header = 16;

void *operator new(size_t size)
{
    replaced_calls++;
    return static_cast<char *>(malloc(size + header)) + header;
}

void operator delete(void *block) noexcept
{
    replaced_calls++;
    free(static_cast<char *>(keep(block)) - header);
}
#endif

NOINLINE static void every_form()
{
    constexpr std::align_val_t wide{64};
    operator delete(keep(operator new(100)));
    operator delete(keep(operator new(100)), 100);
    operator delete(keep(operator new(100, std::nothrow)), std::nothrow);
    operator delete[](keep(operator new[](100)));
    operator delete[](keep(operator new[](100)), 100);
    operator delete[](keep(operator new[](100, std::nothrow)), std::nothrow);
    operator delete(keep(operator new(128, wide)), wide);
    operator delete(keep(operator new(128, wide)), 128, wide);
    operator delete(keep(operator new(128, wide, std::nothrow)), wide, std::nothrow);
    operator delete[](keep(operator new[](128, wide)), wide);
    operator delete[](keep(operator new[](128, wide)), 128, wide);
    operator delete[](keep(operator new[](128, wide, std::nothrow)), wide, std::nothrow);
    keep(nullptr);
}

static void forms(char **)
{
    every_form();
    printf("%d\n", replaced_calls);
}

#define REQUESTER(name)                                                                            \
    NOINLINE static void *name(size_t size)                                                        \
    {                                                                                              \
        __asm__ volatile("" : : "r"(#name));                                                       \
        return keep(operator new(size));                                                           \
    }

REQUESTER(hold)
REQUESTER(first_request)
REQUESTER(largest_request)
REQUESTER(last_request)
REQUESTER(in_handler)
REQUESTER(afterwards)

static void expect_bad_alloc(void *(*request)(size_t), size_t size)
{
    try {
        request(size);
        abort();
    } catch (const std::bad_alloc &) {
        afterwards(10);
    }
}

static void refused(char **)
{
    constexpr size_t huge = size_t{1} << 50;
    hold(3 * MIB);
    std::set_new_handler([] {
        in_handler(7);
        std::set_new_handler(nullptr);
    });
    expect_bad_alloc(first_request, huge);
    CHECK(!keep(operator new[](huge, std::nothrow)));
    std::thread([] {
        pthread_setname_np(pthread_self(), "planner");
        expect_bad_alloc(largest_request, 4 * huge);
    }).join();
    expect_bad_alloc(last_request, 2 * huge);
}

// BYTES: asks for blocks of that size until one is refused, and dies of it.
static void starve(char **arguments)
{
    for (;;)
        last_request(std::stoul(arguments[0]));
}

NOINLINE static void throw_from(int depth)
{
    std::vector<char> held(100);
    if (depth == 0)
        throw std::runtime_error("thrown on purpose, with a message on the heap");
    throw_from(depth - 1);
    keep(held.data());
}

static void exceptions(char **)
{
    for (int i = 0; i < 100; i++) {
        try {
            throw_from(i % 10);
        } catch (const std::exception &) {
            afterwards(10);
        }
    }
}

SCENARIOS(SCENARIO(forms), SCENARIO(refused), SCENARIO(starve), SCENARIO(exceptions))
