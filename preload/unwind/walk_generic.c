/* Other processors have no fast unwinder. */
#include "preload/system/memory.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/libunwind.h"
#include "preload/unwind/walk.h"

struct last_walk *last_walk_new(void)
{
    return memory_take(1);
}

void last_walk_forget(struct last_walk *last)
{
    (void)last;
}

struct checks last_walk_checks(const struct last_walk *last)
{
    (void)last;
    return (struct checks){0};
}

uint32_t walk(struct unwinder *unwinder, hook_frame frame)
{
    owner_count(REC_FALLBACK_STACKS);
    return libunwind_walk(unwinder, frame);
}

bool walk_may_meet_signal(hook_frame frame, hook_frame outer)
{
    (void)frame;
    (void)outer;
    return true;
}

struct rule rule_from_fde(const struct fde *fde, uintptr_t address)
{
    (void)fde;
    (void)address;
    return rule_make(RULE_COMPLEX, 0, 0);
}
