#include "preload/unwind/processor_x86_64.h"

#include <dlfcn.h>

#include "preload/os/readable.h"
#include "preload/unwind/eh_frame.h"
#include "preload/unwind/frames.h"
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

enum { LARGEST_FRAME_WORDS = 1 << 16, LONGEST_CHAIN = 1 << 16, LONGEST_CALL = 7, PROVEN = 251 };

/* Return addresses in functions that were found to keep a frame pointer. */
static _Atomic uintptr_t proven[PROVEN];

/* It adds no frame to the recording, since the word may be anything. */
static bool has_table(uintptr_t return_address)
{
    const struct known_frame *known = frames_lookup(return_address);
    if (known)
        return rule_kind(known->rule) != RULE_NO_TABLE;
    struct dl_find_object object;
    struct fde_table table;
    struct fde fde;
    return _dl_find_object((void *)(return_address - 1), &object) == 0 &&
           fde_table_open(object.dlfo_eh_frame, &table) &&
           fde_find(&table, return_address - 1, &fde);
}

static bool follows_call(uintptr_t address)
{
    const unsigned char *end = (const unsigned char *)address;
    if (!is_readable(address - LONGEST_CALL) || !is_readable(address - 1))
        return false;
    for (int length = 2; length <= LONGEST_CALL; length++)
        if (end[-length] == 0xFF && (end[1 - length] >> 3 & 7) == 2)
            return true;
    return end[-5] == 0xE8;
}

/* A function that leaves the register alone has a caller's frame pointer, and a step by that would
 * drop callers unnoticed. Its own return address then lies on the way. */
static bool owns_frame(const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp)
{
    if (proven[ip % PROVEN] == ip)
        return true;
    for (const uintptr_t *word = sp; word < fp; word++)
        if (!is_readable((uintptr_t)word) ||
            (*word >> 47 == 0 && has_table(*word) && follows_call(*word)))
            return false;
    proven[ip % PROVEN] = ip;
    return true;
}

/* An interpreter pushes return addresses that follow no call instruction, so only the last one of
 * the chain is required to follow one. */
const uintptr_t *frame_pointer_chain_end(const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp)
{
    for (unsigned links = 0; links < LONGEST_CHAIN; links++) {
        if ((uintptr_t)fp % 8 != 0 || ((uintptr_t)fp - (uintptr_t)sp) / 8 > LARGEST_FRAME_WORDS ||
            !is_readable((uintptr_t)fp) || !is_readable((uintptr_t)(fp + 1)) || !fp[1] ||
            fp[1] >> 47 || !is_readable(fp[1] - 1))
            return NULL;
        if (has_table(fp[1]))
            return follows_call(fp[1]) && (links > 0 || owns_frame(sp, ip, fp)) ? fp + 2 : NULL;
        sp = fp + 2;
        fp = (const uintptr_t *)fp[0];
    }
    return NULL;
}

struct rule frame_pointer_rule(void)
{
    return (struct rule){2 << CFA_SHIFT | 2 << FP_SHIFT | RULE_FROM_FP};
}

void frame_pointer_step(mcontext_t *context, const uintptr_t *fp)
{
    context->gregs[REG_RBP] = (greg_t)fp[0];
    context->gregs[REG_RIP] = (greg_t)fp[1] - 1;
    context->gregs[REG_RSP] = (greg_t)(fp + 2);
}
