#include "common/system_call.h"

long system_call6(long number, long a, long b, long c, long d, long e, long f)
{
    return system_call_unchecked(number, a, b, c, d, e, f);
}
