#include "preload/calls/method.h"

#include "preload/calls/general.h"
#include "preload/calls/sampled.h"
#include "preload/store/plan.h"

struct method method;
struct entries entries = GENERAL_ENTRIES;

void method_choose(void)
{
    const struct run_options *options = &plan->options;
    if (options->pages_as_heap)
        return; /* The mappings feature has its own. */
    if (options->ignore_fns.count > 0) {
        method = ignoring_method();
    } else if (options->sample_bytes) {
        method = sampled_method;
        sampled_start();
    } else {
        method = exact_method;
        if (options->unwinder == UNWINDER_FAST)
            entries = allocator_is_glibc() && !options->python ? quick_entries
                                                               : quick_entries_with_planes;
    }
}
