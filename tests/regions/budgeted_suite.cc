// The tests that test_adapters.py runs with the listener. The name of each says how it must end.
#include <map>
#include <vector>

#include "massline_gtest.h"

static std::vector<int> samples;

__attribute__((noinline)) static void record(int value)
{
    samples.push_back(value); // GROWS
}

TEST(Heap, PassesWithRoom)
{
    samples.reserve(100);
    MASSLINE_EXPECT_NO_HEAP(record(1), record(2));
    EXPECT_EQ(samples.size(), 2U);
}

TEST(Heap, FailsByGrowing)
{
    samples.shrink_to_fit();
    MASSLINE_EXPECT_NO_HEAP(record(3)) << "a remark";
}

TEST(Heap, FailsByFreeing)
{
    std::map<int, int> table{{1, 2}};
    MASSLINE_ASSERT_NO_HEAP(table.clear());
}

TEST(Heap, FailsByThrowing)
{
    EXPECT_THROW(MASSLINE_EXPECT_NO_HEAP(throw 1), int);
}

TEST(Heap, FailsThoughARegionStaysOpen)
{
    MASSLINE_EXPECT_NO_HEAP(samples.reserve(5000), massline_enter_region("open"));
    massline_enter_region("open too");
}

TEST(Heap, PassesInItsOwnRegionAlone)
{
    EXPECT_EQ(massline_current_visit().depth, size_t(massline_is_present()));
}

TEST(Heap, PassesWithAPeak)
{
    std::vector<char> buffer(1 << 20);
    record(buffer.data()[samples.size()]);
    asm volatile("" : : "r"(buffer.data()) : "memory");
}
