#include "preload/unwind/processor_aarch64.h"

#include <stddef.h>
#include <string.h>

#include "preload/os/readable.h"
#include "preload/unwind/processor.h"

enum { DWARF_PC = 32 };

struct rule processor_rule(const struct frame_state *state)
{
    const struct place cfa = state->cfa, fp = state->fp;
    if (!place_is_near(cfa, cfa.kind == FROM_SP ? FROM_SP : FROM_FP, 0, MAX_CFA_WORDS) ||
        !place_is_near(state->return_address, FROM_CFA, -MAX_CFA_WORDS, -1))
        return rule_of_kind(RULE_COMPLEX);
    int64_t cfa_words = cfa.offset / 8, return_words = state->return_address.offset / 8;
    bool is_near_top = -return_words <= MAX_DISTANCE_WORDS;
    int64_t distance = is_near_top ? -return_words : cfa_words + return_words;
    bool saves_fp = place_is_near(fp, FROM_CFA, return_words - MAX_GAP_WORDS, return_words - 1);
    if (distance < 0 || distance > MAX_DISTANCE_WORDS || (!saves_fp && fp.kind != UNCHANGED))
        return rule_of_kind(RULE_COMPLEX);
    int64_t gap = saves_fp ? return_words - fp.offset / 8 : 0;
    return (struct rule){(int32_t)(cfa_words << CFA_SHIFT | distance << DISTANCE_SHIFT |
                                   (is_near_top ? 0 : COUNTS_FROM_BOTTOM) | gap << GAP_SHIFT |
                                   (cfa.kind == FROM_SP ? RULE_FROM_SP : RULE_FROM_FP))};
}

/* The kernel gives that code no table, and expects unwinders to know it by sight. */
bool processor_is_signal_return(uintptr_t address)
{
    static const uint32_t code[] = {0xD2801168 /* mov x8, SYS_rt_sigreturn */,
                                    0xD4000001 /* svc */};
    return range_is_readable((const void *)address, sizeof code) &&
           memcmp((const void *)address, code, sizeof code) == 0;
}

uintptr_t processor_planted_return(const mcontext_t *context)
{
    return context->regs[DWARF_RETURN];
}

bool processor_read_register(const mcontext_t *context, unsigned number, uintptr_t *value)
{
    if (number > DWARF_PC)
        return false;
    *value = number == DWARF_PC   ? context->pc
             : number == DWARF_SP ? context->sp
                                  : context->regs[number];
    return true;
}

/* Here a frame's record may lie anywhere in it, so a chain does not tell the stack pointer that the
 * next table needs. No chain is followed. */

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
