/* The hooks for C++'s operator new and operator delete. */
#pragma once

#include "preload/os/basics.h"

#include "operator_forms.h"

#define FORM_NUMBER(symbol, kind) FORM##symbol,
enum { OPERATOR_FORMS(FORM_NUMBER) FORM_COUNT };

/* Every form takes at most three words. */
typedef void *operator_function(uintptr_t first, uintptr_t second, uintptr_t third);

/* Where each exported form jumps to. */
extern INTERNAL operator_function *operator_entries[FORM_COUNT];

/* Finds the next definition of each, and decides which may go straight to the allocator. */
void operators_resolve(void);

/* Follows a change of `entries`. */
void operators_route(void);

/* NULL for a symbol that is no form's. */
operator_function *const *operator_entry_named(const char *symbol);
