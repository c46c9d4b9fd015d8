/* Demangled names, cut down to what a reader needs. */
#pragma once

/* Drops parameters, return types, long template arguments and compilers' suffixes:
 * "void std::vector<A, std::allocator<A> >::f<int>(int) const" gives "std::vector<>::f<int>".
 * A name that is none of C++'s or Rust's stays as it is. The caller frees the result. */
char *short_name(const char *name);

/* The name that all of a compiler's copies and parts of one function share: "f" for "f.part.0". The
 * caller frees it. */
char *name_without_clone_suffix(const char *name);
