/* Symbols as their authors wrote them: C++, Rust and Ada. */
#pragma once

#include <stdbool.h>

/* Returns NULL for a name that is not mangled; else the caller frees the result. An Ada symbol
 * looks like a C one, so the caller must say which it is. A version ("@@V1") is kept. */
char *demangle(const char *symbol, bool is_ada);

/* Rust's older symbols call every closure "{{closure}}", whereas DWARF numbers them. Returns the
 * name with DWARF's in place of that ending, which the caller frees; or NULL if it has none. */
char *number_closure(const char *name, const char *dwarf_name);
