#include "common/seccomp_filter.h"

#include <stddef.h>
#include <string.h>

enum { A, X, MEMORY, WORDS = MEMORY + BPF_MEMWORDS };

struct value {
    uint32_t word;
    bool is_unknown;
};

static struct value get(const struct seccomp_machine *machine, unsigned place)
{
    return (struct value){machine->words[place], machine->unknown >> place & 1};
}

static void set(struct seccomp_machine *machine, unsigned place, struct value value)
{
    machine->words[place] = value.word;
    machine->unknown = (machine->unknown & ~(1U << place)) | (uint32_t)value.is_unknown << place;
}

static struct value operand(const struct seccomp_machine *machine, struct sock_filter step)
{
    return BPF_SRC(step.code) == BPF_X ? get(machine, X) : (struct value){step.k, false};
}

static struct value load(const struct seccomp_machine *machine, struct sock_filter step,
                         const struct seccomp_data *call, size_t known_bytes)
{
    struct value value = {step.k, false};
    if (BPF_MODE(step.code) == BPF_ABS && step.k <= known_bytes - sizeof value.word)
        memcpy(&value.word, (const char *)call + step.k, sizeof value.word);
    else if (BPF_MODE(step.code) == BPF_ABS)
        value.is_unknown = true;
    else if (BPF_MODE(step.code) == BPF_LEN)
        value.word = sizeof *call;
    else if (BPF_MODE(step.code) == BPF_MEM)
        value = get(machine, MEMORY + step.k % BPF_MEMWORDS);
    return value;
}

static uint32_t compute(unsigned operation, uint32_t a, uint32_t b)
{
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return a / b;
    case BPF_AND:
        return a & b;
    case BPF_OR:
        return a | b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return -a;
    }
}

/* Any step but a jump or a return. False if it may divide by zero, which kills. */
static bool execute(struct seccomp_machine *machine, struct sock_filter step,
                    const struct seccomp_data *call, size_t known_bytes)
{
    unsigned class = BPF_CLASS(step.code);
    if (class == BPF_LD || class == BPF_LDX) {
        set(machine, class == BPF_LD ? A : X, load(machine, step, call, known_bytes));
    } else if (class == BPF_ST || class == BPF_STX) {
        set(machine, MEMORY + step.k % BPF_MEMWORDS, get(machine, class == BPF_ST ? A : X));
    } else if (class == BPF_ALU) {
        struct value a = get(machine, A), b = operand(machine, step);
        if (BPF_OP(step.code) == BPF_DIV && (b.word == 0 || b.is_unknown))
            return false;
        set(machine, A,
            (struct value){compute(BPF_OP(step.code), a.word, b.word),
                           a.is_unknown || b.is_unknown});
    } else if (BPF_MISCOP(step.code) == BPF_TAX) {
        set(machine, X, get(machine, A));
    } else {
        set(machine, A, get(machine, X));
    }
    return true;
}

static uint32_t jump_length(struct sock_filter step, uint32_t a, uint32_t b)
{
    unsigned test = BPF_OP(step.code);
    if (test == BPF_JA)
        return step.k;
    bool holds = test == BPF_JEQ   ? a == b
                 : test == BPF_JGT ? a > b
                 : test == BPF_JGE ? a >= b
                                   : a & b;
    return holds ? step.jt : step.jf;
}

static struct value action_of(const struct seccomp_machine *machine, struct sock_filter step)
{
    struct value result =
        BPF_RVAL(step.code) == BPF_A ? get(machine, A) : (struct value){step.k, false};
    return (struct value){result.word & SECCOMP_RET_ACTION_FULL, result.is_unknown};
}

uint32_t seccomp_filter_run(const struct sock_filter *program, unsigned length,
                            const struct seccomp_data *call)
{
    struct seccomp_machine machine = {0};
    for (uint64_t at = 0; at < length; at++) {
        struct sock_filter step = program[at];
        if (BPF_CLASS(step.code) == BPF_RET)
            return action_of(&machine, step).word;
        if (BPF_CLASS(step.code) == BPF_JMP)
            at += jump_length(step, machine.words[A], operand(&machine, step).word);
        else if (!execute(&machine, step, call, sizeof *call))
            break;
    }
    return SECCOMP_RET_KILL_THREAD;
}

/* Where two ways meet, only what they agree on stays known. False if the step lies past the end. */
static bool arrive(struct seccomp_machine *machines, unsigned length, uint64_t at,
                   const struct seccomp_machine *from)
{
    if (at >= length)
        return false;
    if (!machines[at].is_reached)
        machines[at] = *from;
    machines[at].unknown |= from->unknown;
    for (unsigned place = 0; place < WORDS; place++)
        machines[at].unknown |= (uint32_t)(machines[at].words[place] != from->words[place])
                                << place;
    return true;
}

static bool is_harmless(struct value action)
{
    return !action.is_unknown &&
           (action.word == SECCOMP_RET_ALLOW || action.word == SECCOMP_RET_LOG ||
            action.word == SECCOMP_RET_ERRNO || action.word == SECCOMP_RET_TRACE);
}

/* Filters only ever jump forwards, so one pass sees every way into a step before the step. */
bool seccomp_filter_may_kill(const struct sock_filter *program, unsigned length, int number,
                             struct seccomp_machine *scratch)
{
    const struct seccomp_data call = {.nr = number, .arch = SECCOMP_OWN_ARCHITECTURE};
    memset(scratch, 0, length * sizeof *scratch);
    bool is_safe = arrive(scratch, length, 0, &(struct seccomp_machine){.is_reached = true});
    for (uint64_t at = 0; is_safe && at < length; at++) {
        struct sock_filter step = program[at];
        struct seccomp_machine *machine = &scratch[at];
        if (!machine->is_reached)
            continue;
        struct value a = get(machine, A), b = operand(machine, step);
        if (BPF_CLASS(step.code) == BPF_RET)
            is_safe = is_harmless(action_of(machine, step));
        else if (BPF_CLASS(step.code) != BPF_JMP)
            is_safe =
                execute(machine, step, &call, offsetof(struct seccomp_data, instruction_pointer)) &&
                arrive(scratch, length, at + 1, machine);
        else if (BPF_OP(step.code) != BPF_JA && (a.is_unknown || b.is_unknown))
            is_safe = arrive(scratch, length, at + 1 + step.jt, machine) &&
                      arrive(scratch, length, at + 1 + step.jf, machine);
        else
            is_safe = arrive(scratch, length, at + 1 + jump_length(step, a.word, b.word), machine);
    }
    return !is_safe;
}
