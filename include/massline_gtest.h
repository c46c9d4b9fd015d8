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

/* A stay in a region that also ends those which the code inside has entered and not left, as after
 * a longjmp. Their figures would otherwise be read in the place of its own. */
class outer_visit
{
  public:
    void begin(const char *name)
    {
        massline_enter_region(name);
        depth_ = massline_current_visit().depth;
    }

    /* False if the code inside has left this region too, so that its figures are lost. */
    bool end(massline_visit &visit) const
    {
        while ((visit = massline_current_visit()).depth > depth_)
            massline_leave_region();
        if (visit.depth == depth_)
            massline_leave_region();
        return visit.depth == depth_;
    }

  private:
    size_t depth_ = 0;
};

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
        visit_.begin(name_.c_str());
    }

    void OnTestEnd(const ::testing::TestInfo &) override
    {
        massline_visit unused;
        visit_.end(unused);
    }

    std::string name_;
    outer_visit visit_;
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
        unless_thrown guard{this, {}, false};
        guard.visit.begin(region_name_);
        statement();
        guard.has_returned = true;
        if (!guard.visit.end(visit))
            return ::testing::AssertionFailure()
                   << "More regions were left than entered in: " << text_;
        if (!visit.is_recorded)
            tell_of_unchecked_assertions();
        return judge(visit);
    }

  private:
    /* The test may catch what the statement throws, and must not pass by that. */
    struct unless_thrown {
        const no_heap *assertion;
        outer_visit visit;
        bool has_returned;

        ~unless_thrown()
        {
            massline_visit figures;
            if (has_returned || !visit.end(figures))
                return;
            ::testing::AssertionResult result = assertion->judge(figures);
            if (!result)
                ADD_FAILURE() << result.message() << "\nThe statement ended by an exception.";
        }
    };

    ::testing::AssertionResult judge(const massline_visit &visit) const
    {
        if (visit.allocations + visit.frees + visit.mappings == 0)
            return ::testing::AssertionSuccess();
        return ::testing::AssertionFailure()
               << "Expected no use of the heap in: " << text_
               << "\n  Actual: allocations: " << visit.allocations << ", frees: " << visit.frees
               << ", mappings: " << visit.mappings << "\nFor their stacks: massline check PROFILE "
               << "--focus='region:" << region_name_
               << "' --max-allocations=0 --max-frees=0 --max-mappings=0";
    }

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
