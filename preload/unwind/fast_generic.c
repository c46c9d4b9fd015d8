/* Other processors have no fast unwinder. */
#include "preload/base/memory.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/unwind.h"

struct trail *trail_new(void)
{
    return memory_take(1);
}

void unwind_forget(struct trail *trail)
{
    (void)trail;
}

uint32_t unwind_fast(struct writer *self, hook_frame frame)
{
    return unwind_with_libunwind(self, frame);
}

struct rule rule_from_fde(const struct fde *fde, uintptr_t address)
{
    (void)fde;
    (void)address;
    return rule_make(RULE_COMPLEX, 0, 0);
}
