/* massline_gtest.h: GoogleTest under the massline heap profiler. MIT licence. C++14.
 *
 * Include it in any file of a test program. Each test's visit, with its fixture, is then the region
 * "Suite.Test", and there are two assertions:
 *
 *     MASSLINE_EXPECT_NO_HEAP(controller.step(state));
 *     MASSLINE_ASSERT_NO_HEAP(controller.step(state)) << "in round " << round;
 *
 * They fail if the statement's thread allocates, frees or maps memory. When the program is not
 * being profiled they only run the statement, and the first says so. */
#ifndef MASSLINE_GTEST_H
#define MASSLINE_GTEST_H

#include <cstdio>
#include <string>

#include <gtest/gtest.h>

#include "massline.h"

namespace massline
{

class test_listener : public ::testing::EmptyTestEventListener
{
  public:
    /* Adds the program's one listener, however often it is called. */
    static bool install()
    {
        static const bool is_installed =
            massline_is_present() &&
            (::testing::UnitTest::GetInstance()->listeners().Append(new test_listener), true);
        return is_installed;
    }

  private:
    void OnTestStart(const ::testing::TestInfo &test) override
    {
        name_.assign(test.test_suite_name()).append(".").append(test.name());
        massline_enter_region(name_.c_str());
    }

    void OnTestEnd(const ::testing::TestInfo &) override
    {
        massline_leave_region();
    }

    std::string name_;
};

static const bool has_test_listener = test_listener::install();

inline void tell_of_unchecked_assertions()
{
    static const int result = std::fputs("massline: assertions on the heap are not checked, since "
                                         "this program is not being recorded\n",
                                         stderr);
    (void)result;
}

/* One of GoogleTest's predicate-formatters. Each assertion is a region, named after its line. */
class no_heap
{
  public:
    no_heap(const char *region_name, const char *text) : region_name_(region_name), text_(text)
    {
    }

    template <typename Statement>
    ::testing::AssertionResult operator()(const char *, Statement &&statement) const
    {
        massline_visit visit;
        {
            region guard(region_name_);
            statement();
            visit = massline_current_visit();
        }
        if (!visit.is_recorded)
            tell_of_unchecked_assertions();
        if (visit.allocations + visit.frees + visit.mappings == 0)
            return ::testing::AssertionSuccess();
        return ::testing::AssertionFailure()
               << "Expected no use of the heap in: " << text_
               << "\n  Actual: allocations: " << visit.allocations << ", frees: " << visit.frees
               << ", mappings: " << visit.mappings << "\nFor their stacks: massline check PROFILE "
               << "--focus='region:" << region_name_
               << "' --max-allocations=0 --max-frees=0 --max-mappings=0";
    }

  private:
    const char *region_name_, *text_;
};

} // namespace massline

#define MASSLINE_TEXT_(word) #word
#define MASSLINE_LINE_(line) MASSLINE_TEXT_(line)
#define MASSLINE_NO_HEAP_(assertion, text, ...)                                                    \
    assertion((::massline::no_heap(__FILE__ ":" MASSLINE_LINE_(__LINE__), text)),                  \
              ([&] { __VA_ARGS__; }))

#define MASSLINE_EXPECT_NO_HEAP(...)                                                               \
    MASSLINE_NO_HEAP_(EXPECT_PRED_FORMAT1, #__VA_ARGS__, __VA_ARGS__)
#define MASSLINE_ASSERT_NO_HEAP(...)                                                               \
    MASSLINE_NO_HEAP_(ASSERT_PRED_FORMAT1, #__VA_ARGS__, __VA_ARGS__)

#endif
