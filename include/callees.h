/* Which allocation function a stack's innermost frame called. A recording has its number. */
#pragma once

#include "native_calls.h"
#include "operator_forms.h"

#define CALLEES(EACH)                                                                              \
    ALLOCATORS_CALLS(EACH) OPERATOR_FORMS(EACH) CPYTHON_CALLS(EACH) RUST_CALLS(EACH)

#define CALLEE_NUMBER(symbol, unused) CALLEE_##symbol,
#define CALLEE_SYMBOL(symbol, unused) #symbol,

/* memcheck's rules may call these malloc, so --leak-check tells them from true resizes. */
#define REALLOC_OF_NULL "realloc(NULL)"
#define REALLOCARRAY_OF_NULL "reallocarray(NULL)"

/* NO_CALLEE is for outer frames, mappings, the pieces of pools, and Python's small objects. */
enum callee {
    NO_CALLEE,
    CALLEES(CALLEE_NUMBER) CALLEE_REALLOC_OF_NULL,
    CALLEE_REALLOCARRAY_OF_NULL,
    CALLEE_COUNT
};

/* The table holds no pointers, so the loader has nothing to relocate in it. */
static inline const char *callee_symbol(enum callee callee)
{
    static const char symbols[CALLEE_COUNT][40] = {"", CALLEES(CALLEE_SYMBOL) REALLOC_OF_NULL,
                                                   REALLOCARRAY_OF_NULL};
    return symbols[callee];
}
