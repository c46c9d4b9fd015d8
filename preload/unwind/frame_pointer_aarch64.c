/* Here a frame's record may lie anywhere in it, so a chain does not tell the stack pointer that the
 * next table needs. No chain is followed. */
#include <stddef.h>

#include "preload/unwind/frame_pointer.h"

const uintptr_t *frame_pointer_chain_end(const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp)
{
    (void)sp, (void)ip, (void)fp;
    return NULL;
}

struct rule frame_pointer_rule(void)
{
    return rule_of_kind(RULE_NO_TABLE);
}

void frame_pointer_step(mcontext_t *context, const uintptr_t *fp)
{
    (void)context, (void)fp;
}
