#include "preload/system/filter.h"

#include <stdbool.h>
#include <string.h>

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, struct sock_filter step,
                     const struct seccomp_data *call)
{
    uint32_t word = step.k;
    if (BPF_MODE(step.code) == BPF_ABS && step.k <= sizeof *call - sizeof word)
        memcpy(&word, (const char *)call + step.k, sizeof word);
    else if (BPF_MODE(step.code) == BPF_LEN)
        word = sizeof *call;
    else if (BPF_MODE(step.code) == BPF_MEM)
        word = machine->memory[step.k % BPF_MEMWORDS];
    return word;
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

uint32_t filter_run(const struct sock_filter *program, unsigned length,
                    const struct seccomp_data *call)
{
    struct machine machine = {0};
    for (uint64_t at = 0; at < length; at++) {
        struct sock_filter step = program[at];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            machine.a = load(&machine, step, call);
            break;
        case BPF_LDX:
            machine.x = load(&machine, step, call);
            break;
        case BPF_ST:
        case BPF_STX:
            machine.memory[step.k % BPF_MEMWORDS] = step.code == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            if (BPF_OP(step.code) == BPF_DIV && operand == 0)
                return SECCOMP_RET_KILL_THREAD;
            machine.a = compute(BPF_OP(step.code), machine.a, operand);
            break;
        case BPF_JMP:
            at += jump_length(step, machine.a, operand);
            break;
        case BPF_RET:
            return (BPF_RVAL(step.code) == BPF_A ? machine.a : step.k) & SECCOMP_RET_ACTION_FULL;
        default:
            machine.a = machine.x = BPF_MISCOP(step.code) == BPF_TAX ? machine.a : machine.x;
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}
