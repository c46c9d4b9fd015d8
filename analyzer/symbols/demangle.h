/* Symbols as their authors wrote them: C++, Rust and Ada. */
#pragma once

#include <stdbool.h>

/* Returns NULL for a name that is not mangled; else the caller frees the result. An Ada symbol
 * looks like a C one, so the caller must say which it is. A version ("@@V1") is kept. */
char *demangle(const char *symbol, bool is_ada);
