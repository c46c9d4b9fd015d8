/* The names of types, as a person would write them. The caller frees each result. */
#pragma once

#include <stdbool.h>

#include "analyzer/symbols/dwarf/source_index.h"

/* "std::map<int, std::string>", without default arguments and inline namespaces. */
char *tidy_cxx_name(const char *name);

/* "Vec<Order>", without module paths, allocators and hashers. */
char *tidy_rust_name(const char *name);

/* The argument at `index` of the list that opens at `list`, with '<' or '('; NULL if there is none.
 */
char *name_argument(const char *list, int index);

/* True if the word is among those of a list that is separated by spaces. */
bool is_listed(const char *list, const char *word, size_t length);

/* Replaces the entry by its DW_AT_type. False for void. */
bool entry_type(Dwarf_Die *entry);

/* Looks through typedefs and qualifiers. False for void. */
bool type_peel(Dwarf_Die *type);

/* UNMEASURED for a type that is only declared. */
int64_t type_bytes(Dwarf_Die type);

/* Finds the type that a template's parameter stands for: the first one, if `name` is NULL. */
bool template_argument(const Dwarf_Die *entry, const char *name, Dwarf_Die *type);

/* Tidy. NULL for a type that has no name. */
char *type_name(struct source_index *sources, Dwarf_Die type);
