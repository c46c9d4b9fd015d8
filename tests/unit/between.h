/* cmocka 2 deprecates assert_in_range, and cmocka 1 lacks what replaces it. */
#pragma once

#include <stdint.h>

#define assert_between(value, low, high) assert_true(is_between(value, low, high))

static inline int is_between(intmax_t value, intmax_t low, intmax_t high)
{
    return low <= value && value <= high;
}
