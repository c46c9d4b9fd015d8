/* The fast unwinder. Few frames change from one allocation to the next, so it steps only until it
 * meets a frame of the last stack. From there on, unwinding would read the same words as last time;
 * if they all hold the same values, the rest of the stack is the same, and its node is known. */
#include "preload/unwind/walk.h"

#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/libunwind.h"
#include "preload/unwind/processor.h"

enum { MAX_CHECKS_PER_STEP = 3 };

/* The registers of a frame, as its callee returns to it. */
struct registers {
    const uintptr_t *sp;
    uintptr_t ip; /* As the stack holds it, with any signature; the innermost is a frame_key. */
    const uintptr_t *fp;
};

struct step {
    struct registers registers;
    uint32_t node;
    uint16_t last_check; /* The checks up to here vouch for all the callers. */
    bool needs_fp;       /* Otherwise fp is just data, and may differ. */
};

struct fresh_frame {
    struct registers registers;
    struct rule rule;
};

/* Steps and checks run from the outermost frame. Step 0 lies above every stack, and check 0 always
 * fails, so neither search needs a bound. The fresh frames of a walk run from the innermost. */
struct last_walk {
    uint32_t depth;
    uint32_t loose_count; /* While depth is 0: the fresh frames that did not become steps. */
    uint32_t fresh_ids[REC_MAX_DEPTH];
    struct step steps[REC_MAX_DEPTH + 1];
    struct check checks[MAX_CHECKS_PER_STEP * REC_MAX_DEPTH + 1];
    struct fresh_frame fresh[REC_MAX_DEPTH];
};

struct last_walk *last_walk_new(void)
{
    struct last_walk *last = memory_map_sparse(sizeof *last, 4 * page_size);
    if (last) {
        last->steps[0].registers.sp = (const uintptr_t *)UINTPTR_MAX;
        last->checks[0] = (struct check){&last->steps[0].registers.ip, UINTPTR_MAX};
    }
    return last;
}

void last_walk_forget(struct last_walk *last)
{
    last->depth = 0;
}

struct checks last_walk_checks(const struct last_walk *last)
{
    const struct step *innermost = &last->steps[last->depth];
    return (struct checks){last->checks + 1, innermost->last_check, innermost->needs_fp,
                           .is_known = last->depth > 0};
}

HOT uintptr_t plain_address(uintptr_t ip)
{
    return frame_key_address(without_signature(ip));
}

HOT uintptr_t key_at(uintptr_t ip, uint32_t inner_frames)
{
    return inner_frames ? without_signature(ip) : ip;
}

void last_walk_positions(const struct last_walk *last, struct positions *positions)
{
    positions->count = last->depth ? last->depth : last->loose_count;
    for (uint32_t i = 0; i < positions->count; i++) {
        const struct registers *at =
            last->depth ? &last->steps[last->depth - i].registers : &last->fresh[i].registers;
        positions->items[i] = (struct position){(uintptr_t)at->sp, plain_address(at->ip)};
    }
}

HOT struct registers registers_at(hook_frame frame)
{
    return (struct registers){hook_caller_sp(frame), frame[1], (const uintptr_t *)frame[0]};
}

HOT bool can_read(const uintptr_t *word)
{
    return is_readable((uintptr_t)word);
}

/* Moves to the caller. False if the tables lead anywhere but up a readable stack. */
HOT bool step_out(struct registers *at, struct rule rule)
{
    const uintptr_t *cfa = at->sp + rule_cfa_words(rule), *saved_fp = NULL;
    if (rule_kind(rule) != RULE_FROM_SP) {
        cfa = at->fp + rule_cfa_words(rule);
        if (unlikely(rule_kind(rule) == RULE_REALIGNED)) {
            if ((uintptr_t)cfa % 8 != 0 || !can_read(cfa) || !can_read(at->fp))
                return false;
            saved_fp = at->fp;
            cfa = (const uintptr_t *)*cfa;
        }
        if (unlikely((uintptr_t)cfa % 8 != 0))
            return false;
    }
    /* If the word below sp has been read, its page is good; most frames end in that page. */
    const uintptr_t *link = cfa + rule_return_words(rule), *lowest = cfa + rule_fp_words(rule);
    bool is_near =
        RETURN_IS_AT_TOP && ((uintptr_t)link ^ (uintptr_t)(at->sp - 1)) >> READABLE_SHIFT == 0;
    if (unlikely(cfa <= at->sp || lowest < at->sp || (!RETURN_IS_AT_TOP && link < at->sp)))
        return false;
    if (unlikely(!is_near) && (!can_read(link) || (rule_fp_words(rule) && !can_read(lowest))))
        return false;
    saved_fp = rule_fp_words(rule) ? lowest : saved_fp;
    *at = (struct registers){cfa, *link, saved_fp ? (const uintptr_t *)*saved_fp : at->fp};
    return true;
}

/* The step for a fresh frame below `caller`. Adds checks of the words that lead up to that. */
HOT struct step next_step(struct check *checks, struct step caller, const struct fresh_frame *frame,
                          uint32_t node)
{
    const struct registers outer = caller.registers;
    const struct rule rule = frame->rule;
    unsigned last = caller.last_check;
    bool needs_fp = rule_kind(rule) != RULE_FROM_SP || (caller.needs_fp && !rule_fp_words(rule));
    checks[++last] = (struct check){outer.sp + rule_return_words(rule), outer.ip};
    if (unlikely(rule_kind(rule) == RULE_REALIGNED)) {
        const uintptr_t *fp = frame->registers.fp;
        if (caller.needs_fp)
            checks[++last] = (struct check){fp, (uintptr_t)outer.fp};
        checks[++last] = (struct check){fp + rule_cfa_words(rule), (uintptr_t)outer.sp};
    } else if (caller.needs_fp && rule_fp_words(rule)) {
        checks[++last] = (struct check){outer.sp + rule_fp_words(rule), (uintptr_t)outer.fp};
    }
    return (struct step){frame->registers, node, (uint16_t)last, needs_fp};
}

/* Extends the last walk from `caller` with the first `count` fresh frames, outermost first. */
HOT uint32_t extend(struct unwinder *unwinder, struct step *caller, uint32_t count)
{
    struct last_walk *last = unwinder->last_walk;
    struct step step = *caller;
    last->depth = (uint32_t)(caller - last->steps) + count;
    uint32_t node;
    while (count > 0 && (node = tree_find(step.node, last->fresh_ids[count - 1])))
        *++caller = step = next_step(last->checks, step, &last->fresh[--count], node);
    node = count > 0 ? tree_add(&unwinder->pen, step.node, last->fresh_ids, count) : 0;
    while (count > 0 && node)
        *++caller = step = next_step(last->checks, step, &last->fresh[--count], node++);
    if (unlikely(count > 0))
        last->depth = 0;
    return step.node;
}

/* A walk that met no old frame. The outermost of its `count` frames has no caller to check. */
COLD static uint32_t start_afresh(struct unwinder *unwinder, uint32_t count, bool is_cut,
                                  bool is_reusable)
{
    struct last_walk *last = unwinder->last_walk;
    uint32_t root = is_cut ? unwinder_cut_root(unwinder) : unwinder->root_node;
    uint32_t node = tree_descend(&unwinder->pen, root, last->fresh_ids, count);
    uint32_t outermost = is_reusable ? tree_find(root, last->fresh_ids[count - 1]) : 0;
    last->depth = 0;
    last->loose_count = count;
    if (!outermost)
        return node;
    last->steps[1] = (struct step){last->fresh[count - 1].registers, outermost, 0, false};
    return extend(unwinder, &last->steps[1], count - 1);
}

HOT bool coincides(const struct step *old, const struct registers *at)
{
    return old->registers.sp == at->sp && old->registers.ip == at->ip &&
           (!old->needs_fp || old->registers.fp == at->fp);
}

/* Returns the innermost of the step's checks that fails, which is check 0 if its callers are all
 * still there. In that order, nothing is read that unwinding would not read. */
HOT const struct check *first_failure(const struct last_walk *last, const struct step *step)
{
    const struct check *check = &last->checks[step->last_check];
#pragma GCC unroll 4
    while (*check->place == check->value)
        check--;
    return check;
}

COLD static uint32_t fall_back(struct unwinder *unwinder, hook_frame frame)
{
    unwinder->last_walk->depth = unwinder->last_walk->loose_count = 0;
    owner_count(REC_FALLBACK_STACKS);
    return libunwind_walk(unwinder, frame);
}

/* For a frame with no table. Its chain is checked once, at the first such frame. */
COLD static struct rule rule_from_chain(const struct last_walk *last, uint32_t count,
                                        const uintptr_t *sp, uintptr_t ip, const uintptr_t *fp)
{
    bool is_inside =
        count > 0 &&
        rule_kind(frames_find(key_at(last->fresh[count - 1].registers.ip, count - 1))->rule) ==
            RULE_NO_TABLE;
    return is_inside || frame_pointer_chain_end(sp, plain_address(ip), fp)
               ? frame_pointer_rule()
               : rule_of_kind(RULE_NO_TABLE);
}

uint32_t walk(struct unwinder *unwinder, hook_frame frame)
{
    struct last_walk *last = unwinder->last_walk;
    struct registers at = registers_at(frame);
    at.ip = frame_key(at.ip, unwinder->callee);
    struct step *old = &last->steps[last->depth];
    size_t failed = SIZE_MAX; /* Steps that depend on this check are known not to match. */
    for (uint32_t count = 0;;) {
        while (old->registers.sp < at.sp)
            old--;
        if (coincides(old, &at) && old->last_check < failed) {
            failed = (size_t)(first_failure(last, old) - last->checks);
            if (!failed && (old - last->steps) + count <= REC_MAX_DEPTH)
                return extend(unwinder, old, count);
        }

        const struct known_frame *known = frames_find(key_at(at.ip, count));
        struct rule rule = known->rule;
        if (unlikely(!known->id || count == REC_MAX_DEPTH))
            return start_afresh(unwinder, count, at.ip != 0, false);
        if (unlikely(rule_kind(rule) == RULE_NO_TABLE))
            rule = rule_from_chain(last, count, at.sp, at.ip, at.fp);
        last->fresh_ids[count] = known->id;
        last->fresh[count++] = (struct fresh_frame){at, rule};
        if (unlikely(rule_kind(rule) >= RULE_SIGNAL))
            return fall_back(unwinder, frame);
        if (unlikely(rule_kind(rule) >= RULE_OUTERMOST))
            return start_afresh(unwinder, count, rule_kind(rule) == RULE_NO_TABLE,
                                rule_kind(rule) != RULE_NO_TABLE);
        if (unlikely(!step_out(&at, rule)))
            return start_afresh(unwinder, count, true, false);
    }
}

bool walk_may_meet_signal(hook_frame frame, hook_frame outer)
{
    struct registers at = registers_at(frame);
    while (at.sp < outer) {
        const struct rule rule = frames_find(without_signature(at.ip))->rule;
        if (rule_kind(rule) >= RULE_OUTERMOST || !step_out(&at, rule))
            return true;
    }
    return at.sp != outer && (!can_read(outer + 2) || at.sp != hook_caller_sp(outer));
}
