/* C++'s operator new and operator delete, in all their forms. */
#pragma once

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
