#include "preload/unwind/eh_frame.h"

#include <dwarf.h>
#include <string.h>

#include "preload/os/readable.h"
#include "preload/unwind/processor.h"

struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at)) {
        *cursor = (struct cursor){cursor->end, cursor->end, true};
        return *cursor;
    }
    cursor->at += size;
    return (struct cursor){cursor->at - size, cursor->at, false};
}

uint64_t cursor_fixed(struct cursor *cursor, unsigned size)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size);
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

static uint64_t read_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = cursor_fixed(cursor, 1);
        value |= shift < 64 ? (byte & 0x7F) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

uint64_t cursor_unsigned(struct cursor *cursor)
{
    return read_leb128(cursor, false);
}

int64_t cursor_signed(struct cursor *cursor)
{
    return (int64_t)read_leb128(cursor, true);
}

/* Only lengths are read, and addresses skipped, so what a value is relative to never matters. */
static uint64_t read_encoded(struct cursor *cursor, unsigned encoding)
{
    switch (encoding & 7) {
    case DW_EH_PE_uleb128:
        return cursor_unsigned(cursor);
    case DW_EH_PE_udata2:
        return cursor_fixed(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_fixed(cursor, 4);
    default:
        return cursor_fixed(cursor, 8);
    }
}

bool fde_table_open(const void *eh_frame_hdr, struct fde_table *table)
{
    const unsigned char *section = eh_frame_hdr;
    if (!section || section[0] != 1 || (section[1] & 7) != DW_EH_PE_udata4 ||
        section[2] != DW_EH_PE_udata4 || section[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    *table = (struct fde_table){.section = section, .pairs = (const int32_t *)(section + 12)};
    memcpy(&table->count, section + 8, sizeof table->count);
    return table->count > 0;
}

/* An entry's body, which follows its length. */
static struct cursor open_entry(const unsigned char *start)
{
    uint32_t length = 0;
    if (is_readable((uintptr_t)start) && is_readable((uintptr_t)start + 3))
        memcpy(&length, start, sizeof length);
    if (length > 1 << 24 || !is_readable((uintptr_t)start + 3 + length))
        length = 0;
    return (struct cursor){start + 4, start + 4 + length, false};
}

struct cie_encodings {
    unsigned address;
    bool has_data;
};

static bool read_cie(const unsigned char *start, struct fde *fde, struct cie_encodings *encodings)
{
    struct cursor cie = open_entry(start);
    cursor_fixed(&cie, 4);
    uint64_t version = cursor_fixed(&cie, 1);
    const unsigned char *augmentation = cie.at;
    while (cursor_fixed(&cie, 1) != 0)
        continue;
    fde->code_alignment = cursor_unsigned(&cie);
    fde->data_alignment = cursor_signed(&cie);
    fde->return_register = version == 1 ? cursor_fixed(&cie, 1) : cursor_unsigned(&cie);
    if (cie.overrun || (*augmentation && *augmentation != 'z'))
        return false;
    encodings->has_data = *augmentation == 'z';
    struct cursor data = cursor_take(&cie, encodings->has_data ? cursor_unsigned(&cie) : 0);
    for (; *augmentation; augmentation++) {
        if (*augmentation == 'R')
            encodings->address = (unsigned)cursor_fixed(&data, 1);
        else if (*augmentation == 'L')
            cursor_fixed(&data, 1);
        else if (*augmentation == 'P')
            read_encoded(&data, (unsigned)cursor_fixed(&data, 1));
        else if (*augmentation == 'S')
            fde->is_signal_frame = true;
    }
    fde->common_program = cie;
    return !cie.overrun && !data.overrun;
}

bool fde_find(const struct fde_table *table, uintptr_t address, struct fde *fde)
{
    int64_t wanted = (int64_t)(address - (uintptr_t)table->section);
    size_t low = 0, high = table->count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (table->pairs[2 * middle] <= wanted)
            low = middle;
        else
            high = middle;
    }
    *fde = (struct fde){.function_start = (uintptr_t)(table->section + table->pairs[2 * low])};
    struct cursor entry = open_entry(table->section + table->pairs[2 * low + 1]);
    const unsigned char *pointer_place = entry.at;
    uint64_t cie_distance = cursor_fixed(&entry, 4);
    struct cie_encodings encodings = {DW_EH_PE_absptr, false};
    if (entry.overrun || !read_cie(pointer_place - cie_distance, fde, &encodings))
        return false;
    read_encoded(&entry, encodings.address);
    uint64_t function_size = read_encoded(&entry, encodings.address);
    if (encodings.has_data)
        cursor_take(&entry, cursor_unsigned(&entry));
    fde->program = entry;
    return !entry.overrun && address - fde->function_start < function_size;
}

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

/* If the bytes before this one parse as whole instructions, it is an opcode and not an operand. */
bool frame_program_marks_signing(const struct fde *fde, const unsigned char *byte)
{
    if (byte < fde->program.at || byte >= fde->program.end ||
        (*byte != CFA_NEGATE_RA_STATE && *byte != CFA_NEGATE_RA_STATE_WITH_PC))
        return false;
    struct machine machine = {.fde = fde};
    return run_program(&machine, (struct cursor){fde->program.at, byte, false}, UINTPTR_MAX);
}
