#include "analyzer/patching/trampoline.h"

#include <string.h>

enum {
    LONGEST_INSTRUCTION = 15,
    OPCODE_JUMP = 0xE9,
    OPCODE_TWO_BYTES = 0x0F,
    SHORT_CONDITION = 0x70,
    NEAR_CONDITION = 0x80,
    CALL_TO_JUMP = 0x30
};

struct builder {
    struct patch *patch;
    unsigned size;
    bool is_full;
};

static void put(struct builder *builder, const void *bytes, unsigned size)
{
    builder->is_full |= builder->size + size > TRAMPOLINE_BYTES;
    if (builder->is_full)
        return;
    memcpy(builder->patch->trampoline + builder->size, bytes, size);
    builder->size += size;
}

/* Sets the distance at `place`, in an instruction that ends where the trampoline now does. */
static void aim(struct builder *builder, unsigned place, uint64_t target)
{
    struct patch *patch = builder->patch;
    uint32_t distance = (uint32_t)(target - (patch->address + builder->size));
    builder->is_full |= patch->fixup_count == MAX_FIXUPS;
    if (builder->is_full)
        return;
    memcpy(patch->trampoline + place, &distance, sizeof distance);
    patch->fixups[patch->fixup_count++] = (uint8_t)place;
}

static void put_aimed(struct builder *builder, const void *opcode, unsigned size, uint64_t target)
{
    put(builder, opcode, size);
    put(builder, &(uint32_t){0}, sizeof(uint32_t));
    aim(builder, builder->size - sizeof(uint32_t), target);
}

static void put_jump(struct builder *builder, uint64_t target)
{
    put_aimed(builder, &(unsigned char){OPCODE_JUMP}, 1, target);
}

/* A moved call pushes its old return address, so that stacks can still be walked. */
static void put_return_address(struct builder *builder, uint64_t address)
{
    static const unsigned char push_rax[] = {0x50}, lea_rax[] = {0x48, 0x8D, 0x05},
                               swap_with_top[] = {0x48, 0x87, 0x04, 0x24};
    put(builder, push_rax, sizeof push_rax);
    put_aimed(builder, lea_rax, sizeof lea_rax, address);
    put(builder, swap_with_top, sizeof swap_with_top);
}

static bool put_condition(struct builder *builder, const struct instruction *instruction)
{
    const unsigned char *bytes = instruction->bytes;
    bool is_near = bytes[0] == OPCODE_TWO_BYTES;
    if ((bytes[is_near] & 0xF0) != (is_near ? NEAR_CONDITION : SHORT_CONDITION))
        return false;
    put_aimed(builder,
              (unsigned char[]){OPCODE_TWO_BYTES, NEAR_CONDITION | (bytes[is_near] & 0x0F)}, 2,
              instruction->target);
    return true;
}

static bool move(struct builder *builder, const struct instruction *instruction)
{
    if (instruction->flow == MAY_JUMP)
        return put_condition(builder, instruction);
    if (instruction->flow == CALLS && !instruction->target && !instruction->operand)
        return false;
    if (instruction->flow == CALLS)
        put_return_address(builder, instruction->address + instruction->size);
    if (instruction->target) {
        put_jump(builder, instruction->target);
        return true;
    }
    unsigned char bytes[LONGEST_INSTRUCTION + 1];
    unsigned start = builder->size;
    memcpy(bytes, instruction->bytes, instruction->size);
    if (instruction->flow == CALLS)
        bytes[instruction->operand_offset - 1] ^= CALL_TO_JUMP;
    put(builder, bytes, instruction->size);
    if (instruction->operand)
        aim(builder, start + instruction->operand_offset, instruction->operand);
    return true;
}

static const char *check_branches(const struct module_files *files, const struct patch *patch,
                                  uint64_t end)
{
    struct instruction instruction;
    for (uint64_t at = patch->address; at < end; at += instruction.size) {
        if (!code_decode(files, at, &instruction))
            return "has an instruction that is unknown";
        bool is_recursion = instruction.flow == CALLS && instruction.target == patch->address;
        if (instruction.target && instruction.target - patch->address < patch->moved_bytes &&
            !is_recursion)
            return "branches back into its first instructions";
    }
    return NULL;
}

/* A function that ends within the jump's bytes may still have padding behind it. */
const char *trampoline_build(const struct module_files *files, struct patch *patch, uint64_t end)
{
    struct builder builder = {.patch = patch};
    struct instruction instruction;
    bool has_left = false;
    if (!code_is_x86_64(files))
        return "cannot be redirected, since that is not supported on aarch64";
    for (uint64_t at = patch->address; at < patch->address + JUMP_BYTES; at += instruction.size) {
        if (!code_decode(files, at, &instruction))
            return "has an instruction that is unknown";
        if (at >= end &&
            (!has_left || !instruction.is_padding || symbol_table_find(&files->symbols, at)))
            return "is too short";
        if (at < end && !move(&builder, &instruction))
            return "begins with a branch that cannot be moved";
        has_left = at >= end || instruction.flow == JUMPS || instruction.flow == RETURNS ||
                   instruction.flow == CALLS;
        patch->moved_bytes = (uint8_t)(at + instruction.size - patch->address);
        for (uint64_t i = at - patch->address; i < JUMP_BYTES && i < patch->moved_bytes; i++)
            patch->original[i] = instruction.bytes[i - (at - patch->address)];
    }
    if (!has_left)
        put_jump(&builder, patch->address + patch->moved_bytes);
    return builder.is_full ? "begins with too many branches" : check_branches(files, patch, end);
}
