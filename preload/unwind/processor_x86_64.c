#include "preload/unwind/processor.h"

static struct rule pack(enum rule_kind kind, struct place cfa, int64_t fp_offset)
{
    return (struct rule){
        (int32_t)(cfa.offset / 8 * (1 << CFA_SHIFT) - fp_offset / 8 * (1 << FP_SHIFT) + kind)};
}

struct rule processor_rule(const struct frame_state *state)
{
    const struct place cfa = state->cfa, fp = state->fp;
    if (!place_is_near(state->return_address, FROM_CFA, -1, -1))
        return rule_of_kind(RULE_COMPLEX);
    if (place_is_near(cfa, THROUGH_FP, -MAX_CFA_WORDS, MAX_CFA_WORDS) &&
        place_is_near(fp, FROM_FP, 0, 0))
        return pack(RULE_REALIGNED, cfa, 0);
    if (!place_is_near(cfa, cfa.kind == FROM_SP ? FROM_SP : FROM_FP, -MAX_CFA_WORDS, MAX_CFA_WORDS))
        return rule_of_kind(RULE_COMPLEX);
    enum rule_kind kind = cfa.kind == FROM_SP ? RULE_FROM_SP : RULE_FROM_FP;
    if (fp.kind == UNCHANGED)
        return pack(kind, cfa, 0);
    return place_is_near(fp, FROM_CFA, -MAX_FP_WORDS, -1) ? pack(kind, cfa, fp.offset)
                                                          : rule_of_kind(RULE_COMPLEX);
}

/* Here that code is libc's, and has a table. */
bool processor_is_signal_return(uintptr_t address)
{
    (void)address;
    return false;
}

uintptr_t processor_planted_return(const mcontext_t *context)
{
    return *(const uintptr_t *)context->gregs[REG_RSP];
}

bool processor_read_register(const mcontext_t *context, unsigned number, uintptr_t *value)
{
    static const unsigned char places[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                           REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                           REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    if (number >= sizeof places)
        return false;
    *value = (uintptr_t)context->gregs[places[number]];
    return true;
}
