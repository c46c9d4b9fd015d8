/* C++'s operator new and operator delete, in all their forms. */
#pragma once

#include "preload/system/basics.h"

enum operator_kind { PLAIN_NEW, NOTHROW_NEW, ALIGNED_NEW, ANY_DELETE };

/* clang-format off */
#define OPERATOR_FORMS(FORM) \
    FORM(_Znwm, PLAIN_NEW) FORM(_Znam, PLAIN_NEW) \
    FORM(_ZnwmRKSt9nothrow_t, NOTHROW_NEW) FORM(_ZnamRKSt9nothrow_t, NOTHROW_NEW) \
    FORM(_ZnwmSt11align_val_t, ALIGNED_NEW) FORM(_ZnamSt11align_val_t, ALIGNED_NEW) \
    FORM(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW) \
    FORM(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW) \
    FORM(_ZdlPv, ANY_DELETE) FORM(_ZdaPv, ANY_DELETE) \
    FORM(_ZdlPvm, ANY_DELETE) FORM(_ZdaPvm, ANY_DELETE) \
    FORM(_ZdlPvRKSt9nothrow_t, ANY_DELETE) FORM(_ZdaPvRKSt9nothrow_t, ANY_DELETE) \
    FORM(_ZdlPvSt11align_val_t, ANY_DELETE) FORM(_ZdaPvSt11align_val_t, ANY_DELETE) \
    FORM(_ZdlPvmSt11align_val_t, ANY_DELETE) FORM(_ZdaPvmSt11align_val_t, ANY_DELETE) \
    FORM(_ZdlPvSt11align_val_tRKSt9nothrow_t, ANY_DELETE) \
    FORM(_ZdaPvSt11align_val_tRKSt9nothrow_t, ANY_DELETE)
/* clang-format on */

#define FORM_NUMBER(symbol, kind) FORM##symbol,
enum { OPERATOR_FORMS(FORM_NUMBER) FORM_COUNT };

/* Every form takes at most three words. */
typedef void *operator_function(uintptr_t first, uintptr_t second, uintptr_t third);

/* Where each exported form jumps to. */
extern INTERNAL operator_function *operator_entries[FORM_COUNT];

/* Finds the next definition of each, and decides which may go straight to the allocator. */
void operators_resolve(void);
