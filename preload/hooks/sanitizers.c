#include "preload/lifecycle/sanitizers.h"
#include "preload/system/basics.h"

const char *__asan_default_options(void);

/* AddressSanitizer calls this first of all, and would then refuse to run after another library. */
EXPORT const char *__asan_default_options(void)
{
    sanitizer_is_present();
    return "verify_asan_link_order=0";
}
