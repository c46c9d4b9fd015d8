#include "preload/calls/method.h"

#include "preload/calls/general.h"
#include "preload/store/plan.h"

struct method method;
struct entries entries = GENERAL_ENTRIES;

void method_choose(void)
{
    const struct run_options *options = &plan->options;
    method = options->pages_as_heap ? pages_method : exact_method;
    if (!options->pages_as_heap && options->unwinder == UNWINDER_FAST)
        entries = allocator_is_glibc() ? quick_entries : quick_entries_with_planes;
}
