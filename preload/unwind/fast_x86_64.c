/* The fast unwinder. Few frames change from one allocation to the next, so it steps only until it
 * meets a frame of the last stack. From there on, unwinding would read the same words as last time;
 * if they all hold the same values, the rest of the stack is the same, and its node is known. */
#include "preload/base/memory.h"
#include "preload/record/stacks.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/readable.h"
#include "preload/unwind/unwind.h"

enum { MAX_CHECKS_PER_STEP = 3, EDGE_BITS = 11 };

/* The registers of a frame, as its callee returns to it. */
struct registers {
    const uintptr_t *sp;
    uintptr_t ip;
    const uintptr_t *bp;
};

struct step {
    struct registers registers;
    uint32_t node;
    uint32_t path;       /* A hash of the frames from the outermost to this one. */
    uint16_t last_check; /* The checks up to here vouch for all the callers. */
    bool needs_bp;       /* Otherwise rbp is just data, and may differ. */
};

struct check {
    const uintptr_t *place;
    uintptr_t value;
};

struct fresh_frame {
    struct registers registers;
    uint32_t id;
    struct rule rule;
};

/* A recent answer of stacks_child, whose search branches too unpredictably for the hot path. */
struct edge {
    uint32_t parent, frame, child;
};

/* Steps and checks run from the outermost frame. Step 0 lies above every stack, and check 0 always
 * fails, so neither search needs a bound. */
struct trail {
    uint32_t depth;
    struct step steps[REC_MAX_DEPTH + 1];
    struct edge edges[1 << EDGE_BITS];
    struct check checks[MAX_CHECKS_PER_STEP * REC_MAX_DEPTH + 1];
    struct fresh_frame fresh[REC_MAX_DEPTH];
};

struct trail *trail_new(void)
{
    struct trail *trail = memory_map_sparse(sizeof *trail, 3 * recorder.page_size);
    if (trail) {
        trail->steps[0].registers.sp = (const uintptr_t *)UINTPTR_MAX;
        trail->checks[0] = (struct check){&trail->steps[0].registers.ip, UINTPTR_MAX};
    }
    return trail;
}

void unwind_forget(struct trail *trail)
{
    trail->depth = 0;
}

HOT bool can_read(const uintptr_t *word)
{
    return is_readable((uintptr_t)word);
}

/* Moves to the caller. False if the tables lead anywhere but up a readable stack. */
HOT bool step_out(struct registers *at, struct rule rule)
{
    const uintptr_t *cfa = at->sp + rule_cfa_words(rule), *saved_bp = NULL;
    if (rule_kind(rule) != RULE_FROM_SP) {
        cfa = at->bp + rule_cfa_words(rule);
        if (unlikely(rule_kind(rule) == RULE_REALIGNED)) {
            if ((uintptr_t)cfa % 8 != 0 || !can_read(cfa) || !can_read(at->bp))
                return false;
            saved_bp = at->bp;
            cfa = (const uintptr_t *)*cfa;
        }
        if (unlikely((uintptr_t)cfa % 8 != 0))
            return false;
    }
    /* The word below sp has been read, so its page is good; most frames end in that page. */
    bool is_near = ((uintptr_t)(cfa - 1) ^ (uintptr_t)(at->sp - 1)) >> READABLE_SHIFT == 0;
    const uintptr_t *lowest = cfa + rule_bp_words(rule);
    if (unlikely(cfa <= at->sp || lowest < at->sp))
        return false;
    if (unlikely(!is_near) && (!can_read(cfa - 1) || (rule_bp_words(rule) && !can_read(lowest))))
        return false;
    saved_bp = rule_bp_words(rule) ? lowest : saved_bp;
    *at = (struct registers){cfa, cfa[-1], saved_bp ? (const uintptr_t *)*saved_bp : at->bp};
    return true;
}

HOT uint32_t path_with(uint32_t path, uint32_t frame)
{
    return path * 5 + frame * 0x9E3779B1U;
}

/* Edges are placed by path, not by parent, so that the load of one need not wait for the last. */
HOT uint32_t child_node(struct writer *self, struct edge *edges, uint32_t parent, uint32_t frame,
                        uint32_t path)
{
    struct edge *edge = &edges[path >> (32 - EDGE_BITS)];
    if (unlikely(edge->parent != parent || edge->frame != frame))
        *edge = (struct edge){parent, frame, stacks_child(self, parent, frame)};
    return edge->child;
}

/* The step for a fresh frame below `caller`. Adds checks of the words that lead up to that. */
HOT struct step next_step(struct writer *self, struct trail *trail, struct step caller,
                          const struct fresh_frame *frame)
{
    struct check *checks = trail->checks;
    const struct registers outer = caller.registers;
    const struct rule rule = frame->rule;
    unsigned last = caller.last_check;
    bool needs_bp = rule_kind(rule) != RULE_FROM_SP || (caller.needs_bp && !rule_bp_words(rule));
    checks[++last] = (struct check){outer.sp - 1, outer.ip};
    if (unlikely(rule_kind(rule) == RULE_REALIGNED)) {
        const uintptr_t *bp = frame->registers.bp;
        if (caller.needs_bp)
            checks[++last] = (struct check){bp, (uintptr_t)outer.bp};
        checks[++last] = (struct check){bp + rule_cfa_words(rule), (uintptr_t)outer.sp};
    } else if (caller.needs_bp && rule_bp_words(rule)) {
        checks[++last] = (struct check){outer.sp + rule_bp_words(rule), (uintptr_t)outer.bp};
    }
    uint32_t path = path_with(caller.path, frame->id);
    return (struct step){frame->registers,
                         child_node(self, trail->edges, caller.node, frame->id, path), path,
                         (uint16_t)last, needs_bp};
}

/* Extends the trail from `caller` with the fresh frames before `end`, outermost first. */
HOT uint32_t extend_trail(struct writer *self, struct step *caller, const struct fresh_frame *end)
{
    struct trail *trail = self->trail;
    struct step step = *caller;
    while (end > trail->fresh)
        *++caller = step = next_step(self, trail, step, --end);
    trail->depth = (uint32_t)(caller - trail->steps);
    return step.node;
}

/* A walk that met no old frame. Its outermost frame, end[-1], has no caller to check. */
COLD static uint32_t start_trail(struct writer *self, const struct fresh_frame *end, bool is_cut,
                                 bool is_reusable)
{
    struct trail *trail = self->trail;
    uint32_t node = is_cut ? unwind_cut_root(self) : self->root_node;
    trail->depth = 0;
    if (end == trail->fresh)
        return node;
    end--;
    trail->steps[1] = (struct step){end->registers, stacks_child(self, node, end->id),
                                    path_with(node, end->id), 0, false};
    node = extend_trail(self, &trail->steps[1], end);
    if (!is_reusable)
        trail->depth = 0;
    return node;
}

HOT bool coincides(const struct step *old, const struct registers *at)
{
    return old->registers.sp == at->sp && old->registers.ip == at->ip &&
           (!old->needs_bp || old->registers.bp == at->bp);
}

/* Returns the innermost of the step's checks that fails, which is check 0 if its callers are all
 * still there. In that order, nothing is read that unwinding would not read. */
HOT const struct check *first_failure(const struct trail *trail, const struct step *step)
{
    const struct check *check = &trail->checks[step->last_check];
#pragma GCC unroll 4
    while (*check->place == check->value)
        check--;
    return check;
}

/* Steps that depend on the check `failed` are known not to match. */
__attribute__((noinline)) static uint32_t walk(struct writer *self, hook_frame frame, size_t failed)
{
    struct trail *trail = self->trail;
    struct registers at = {frame + 2, frame[1], (const uintptr_t *)frame[0]};
    struct step *old = &trail->steps[trail->depth];
    for (struct fresh_frame *fresh = trail->fresh;;) {
        const struct known_frame *known = frames_find(at.ip);
        const struct rule rule = known->rule;
        if (unlikely(!known->id || fresh == trail->fresh + REC_MAX_DEPTH))
            return start_trail(self, fresh, at.ip != 0, false);
        *fresh++ = (struct fresh_frame){at, known->id, rule};
        if (unlikely(rule_kind(rule) >= RULE_SIGNAL))
            return unwind_with_libunwind(self, frame);
        if (unlikely(rule_kind(rule) >= RULE_OUTERMOST))
            return start_trail(self, fresh, rule_kind(rule) == RULE_NO_TABLE, true);
        if (unlikely(!step_out(&at, rule)))
            return start_trail(self, fresh, true, false);

        while (old->registers.sp < at.sp)
            old--;
        if (coincides(old, &at) && old->last_check < failed) {
            failed = (size_t)(first_failure(trail, old) - trail->checks);
            if (!failed && (old - trail->steps) + (fresh - trail->fresh) <= REC_MAX_DEPTH)
                return extend_trail(self, old, fresh);
        }
    }
}

/* The very same stack as last time is common enough to be tried before the walk is set up. */
uint32_t unwind_fast(struct writer *self, hook_frame frame)
{
    const struct trail *trail = self->trail;
    const struct step *last = &trail->steps[trail->depth];
    if (!coincides(last, &(struct registers){frame + 2, frame[1], (const uintptr_t *)frame[0]}))
        return walk(self, frame, SIZE_MAX);
    const struct check *failed = first_failure(trail, last);
    return failed == trail->checks ? last->node
                                   : walk(self, frame, (size_t)(failed - trail->checks));
}
