#include "preload/unwind/frame_program.h"

#include <dwarf.h>

#include "preload/unwind/processor.h"

enum { MAX_REMEMBERED = 8 };

/* aarch64's instructions about signing. A walk strips every return address, so it needs neither. */
enum { CFA_NEGATE_RA_STATE_WITH_PC = 0x2C, CFA_NEGATE_RA_STATE = 0x2D };

struct machine {
    const struct fde *fde;
    struct frame_state state, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
    uintptr_t location;
};

static void set_register(struct machine *machine, uint64_t number, struct place place)
{
    if (number == DWARF_FP)
        machine->state.fp = place;
    else if (number == DWARF_RETURN)
        machine->state.return_address = place;
    else if (number == DWARF_SP)
        machine->state.cfa.kind = UNKNOWN;
}

static void save_register(struct machine *machine, uint64_t number, int64_t factored_offset)
{
    set_register(machine, number,
                 (struct place){FROM_CFA, factored_offset * machine->fde->data_alignment});
}

static void restore_register(struct machine *machine, uint64_t number)
{
    set_register(machine, number,
                 number == DWARF_FP ? machine->initial.fp : machine->initial.return_address);
}

static enum place_kind base_register(uint64_t number)
{
    return number == DWARF_SP ? FROM_SP : number == DWARF_FP ? FROM_FP : UNKNOWN;
}

/* Knows the two expressions that compilers emit for a function that realigns its stack. */
static struct place read_expression(struct cursor *program)
{
    struct cursor expression = cursor_take(program, cursor_unsigned(program));
    if (cursor_fixed(&expression, 1) != DW_OP_breg0 + DWARF_FP)
        return (struct place){UNKNOWN, 0};
    int64_t offset = cursor_signed(&expression);
    if (expression.at == expression.end)
        return (struct place){FROM_FP, offset};
    bool is_load = cursor_fixed(&expression, 1) == DW_OP_deref && expression.at == expression.end;
    return (struct place){is_load ? THROUGH_FP : UNKNOWN, offset};
}

static bool run_register_instruction(struct machine *machine, unsigned code, struct cursor *program)
{
    uint64_t number = cursor_unsigned(program);
    switch (code) {
    case DW_CFA_offset_extended:
        save_register(machine, number, (int64_t)cursor_unsigned(program));
        return true;
    case DW_CFA_offset_extended_sf:
        save_register(machine, number, cursor_signed(program));
        return true;
    case DW_CFA_restore_extended:
        restore_register(machine, number);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_register(machine, number,
                     (struct place){code == DW_CFA_undefined ? UNDEFINED : UNCHANGED, 0});
        return true;
    case DW_CFA_register:
        cursor_unsigned(program);
        set_register(machine, number, (struct place){UNKNOWN, 0});
        return true;
    case DW_CFA_expression:
        set_register(machine, number, read_expression(program));
        return true;
    default:
        return false;
    }
}

static bool run_instruction(struct machine *machine, unsigned code, struct cursor *program)
{
    struct place *cfa = &machine->state.cfa;
    switch (code) {
    case DW_CFA_nop:
    case CFA_NEGATE_RA_STATE:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location += cursor_fixed(program, 1U << (code - DW_CFA_advance_loc1)) *
                             machine->fde->code_alignment;
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = machine->state;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        machine->state = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_def_cfa:
        cfa->kind = base_register(cursor_unsigned(program));
        cfa->offset = (int64_t)cursor_unsigned(program);
        return true;
    case DW_CFA_def_cfa_register:
        cfa->kind = base_register(cursor_unsigned(program));
        return true;
    case DW_CFA_def_cfa_offset:
        cfa->offset = (int64_t)cursor_unsigned(program);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = cursor_signed(program) * machine->fde->data_alignment;
        return true;
    case DW_CFA_def_cfa_expression:
        *cfa = read_expression(program);
        return true;
    case DW_CFA_GNU_args_size:
        cursor_unsigned(program);
        return true;
    default:
        return run_register_instruction(machine, code, program);
    }
}

static bool run_program(struct machine *machine, struct cursor program, uintptr_t address)
{
    while (program.at < program.end && machine->location <= address) {
        unsigned code = (unsigned)cursor_fixed(&program, 1), operand = code & 0x3F;
        if (code - operand == DW_CFA_advance_loc)
            machine->location += operand * machine->fde->code_alignment;
        else if (code - operand == DW_CFA_offset)
            save_register(machine, operand, (int64_t)cursor_unsigned(&program));
        else if (code - operand == DW_CFA_restore)
            restore_register(machine, operand);
        else if (!run_instruction(machine, code, &program))
            return false;
    }
    return !program.overrun;
}

struct rule frame_program_rule(const struct fde *fde, uintptr_t address)
{
    struct machine machine = {.fde = fde, .location = fde->function_start};
    bool understood =
        fde->return_register == DWARF_RETURN && run_program(&machine, fde->common_program, address);
    machine.initial = machine.state;
    if (!understood || !run_program(&machine, fde->program, address))
        return rule_of_kind(RULE_COMPLEX);
    return machine.state.return_address.kind == UNDEFINED ? rule_of_kind(RULE_OUTERMOST)
                                                          : processor_rule(&machine.state);
}

/* The byte is no operand if what comes before it is a whole program. */
bool frame_program_marks_signing(const struct fde *fde, const unsigned char *byte)
{
    if (byte < fde->program.at || byte >= fde->program.end ||
        (*byte != CFA_NEGATE_RA_STATE && *byte != CFA_NEGATE_RA_STATE_WITH_PC))
        return false;
    struct machine machine = {.fde = fde};
    return run_program(&machine, (struct cursor){fde->program.at, byte, false}, UINTPTR_MAX);
}
