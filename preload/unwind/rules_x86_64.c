/* Runs a function's call frame program up to one address, following only the CFA, rbp and the
 * return address, and boils the result down to a rule. */
#include <dwarf.h>

#include "preload/unwind/frames.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RETURN = 16, MAX_REMEMBERED = 8 };

enum place_kind { UNCHANGED, UNDEFINED, FROM_CFA, FROM_SP, FROM_BP, THROUGH_BP, UNKNOWN };

struct place {
    enum place_kind kind;
    int64_t offset;
};

struct frame_state {
    struct place cfa, bp, return_address;
};

struct machine {
    const struct fde *fde;
    struct frame_state state, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
    uintptr_t location;
};

static void set_register(struct machine *machine, uint64_t number, struct place place)
{
    if (number == DWARF_RBP)
        machine->state.bp = place;
    else if (number == DWARF_RETURN)
        machine->state.return_address = place;
    else if (number == DWARF_RSP)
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
                 number == DWARF_RBP ? machine->initial.bp : machine->initial.return_address);
}

static enum place_kind base_register(uint64_t number)
{
    return number == DWARF_RSP ? FROM_SP : number == DWARF_RBP ? FROM_BP : UNKNOWN;
}

/* Knows the two expressions that compilers emit for a function that realigns its stack. */
static struct place read_expression(struct cursor *program)
{
    struct cursor expression = cursor_take(program, cursor_unsigned(program));
    if (cursor_fixed(&expression, 1) != DW_OP_breg0 + DWARF_RBP)
        return (struct place){UNKNOWN, 0};
    int64_t offset = cursor_signed(&expression);
    if (expression.at == expression.end)
        return (struct place){FROM_BP, offset};
    bool is_load = cursor_fixed(&expression, 1) == DW_OP_deref && expression.at == expression.end;
    return (struct place){is_load ? THROUGH_BP : UNKNOWN, offset};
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

static bool is_whole_words(int64_t offset, int64_t least, int64_t most)
{
    return offset % 8 == 0 && offset / 8 >= least && offset / 8 <= most;
}

static struct rule rule_from_state(struct frame_state state)
{
    const struct rule complex = rule_make(RULE_COMPLEX, 0, 0);
    if (state.return_address.kind == UNDEFINED)
        return rule_make(RULE_OUTERMOST, 0, 0);
    if (state.return_address.kind != FROM_CFA || state.return_address.offset != -8 ||
        !is_whole_words(state.cfa.offset, -MAX_CFA_WORDS, MAX_CFA_WORDS))
        return complex;
    int cfa_words = (int)(state.cfa.offset / 8);
    if (state.cfa.kind == THROUGH_BP && state.bp.kind == FROM_BP && state.bp.offset == 0)
        return rule_make(RULE_REALIGNED, cfa_words, 0);
    if (state.cfa.kind != FROM_SP && state.cfa.kind != FROM_BP)
        return complex;
    enum rule_kind kind = state.cfa.kind == FROM_SP ? RULE_FROM_SP : RULE_FROM_BP;
    if (state.bp.kind == UNCHANGED)
        return rule_make(kind, cfa_words, 0);
    if (state.bp.kind == FROM_CFA && is_whole_words(state.bp.offset, -MAX_BP_WORDS, -1))
        return rule_make(kind, cfa_words, (int)(state.bp.offset / 8));
    return complex;
}

struct rule rule_from_fde(const struct fde *fde, uintptr_t address)
{
    struct machine machine = {.fde = fde, .location = fde->function_start};
    bool understood =
        fde->return_register == DWARF_RETURN && run_program(&machine, fde->common_program, address);
    machine.initial = machine.state;
    if (!understood || !run_program(&machine, fde->program, address))
        return rule_make(RULE_COMPLEX, 0, 0);
    return rule_from_state(machine.state);
}
