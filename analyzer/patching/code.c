#include "analyzer/patching/code.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <string.h>

#define QUOTE(number) #number
#define LIBRARY_NAME(version) "libcapstone.so." QUOTE(version)
#define LOAD(name) (*(void **)&capstone.name = dlsym(library, "cs_" #name))

enum { CALL_OPCODE = 0xE8, JUMP_OPCODE = 0xE9 };

static struct {
    __typeof__(cs_open) *open;
    __typeof__(cs_option) *option;
    __typeof__(cs_malloc) *malloc;
    __typeof__(cs_disasm_iter) *disasm_iter;
    csh handle;
    cs_insn *decoded;
} capstone;

bool code_prepare(struct error *error)
{
    if (capstone.decoded)
        return true;
    void *library = dlopen(LIBRARY_NAME(CS_API_MAJOR), RTLD_LAZY | RTLD_LOCAL);
    if (!library || !LOAD(open) || !LOAD(option) || !LOAD(malloc) || !LOAD(disasm_iter) ||
        capstone.open(CS_ARCH_X86, CS_MODE_64, &capstone.handle) != CS_ERR_OK)
        return error_set(error, "moving instructions needs " LIBRARY_NAME(CS_API_MAJOR));
    capstone.option(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON);
    capstone.decoded = capstone.malloc(capstone.handle);
    return true;
}

/* The next executable segment after `*index`, or NULL. */
static const unsigned char *next_code(const struct module_files *files, int *index,
                                      GElf_Phdr *segment)
{
    size_t size;
    const char *image = elf_rawfile(files->binary->elf, &size);
    while (image && gelf_getphdr(files->binary->elf, (*index)++, segment))
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_offset <= size &&
            segment->p_filesz <= size - segment->p_offset)
            return (const unsigned char *)image + segment->p_offset;
    return NULL;
}

static void describe(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86 *detail = &decoded->detail->x86;
    for (int i = 0; i < decoded->detail->groups_count; i++) {
        uint8_t group = decoded->detail->groups[i];
        if (group == CS_GRP_CALL)
            instruction->flow = CALLS;
        if (group == CS_GRP_RET)
            instruction->flow = RETURNS;
        if (group == CS_GRP_JUMP ||
            (group == CS_GRP_BRANCH_RELATIVE && instruction->flow == GOES_ON))
            instruction->flow = decoded->id == X86_INS_JMP ? JUMPS : MAY_JUMP;
    }
    instruction->is_padding = decoded->id == X86_INS_NOP || decoded->id == X86_INS_INT3;
    for (const cs_x86_op *operand = detail->operands; operand < detail->operands + detail->op_count;
         operand++) {
        if (operand->type == X86_OP_IMM && instruction->flow != GOES_ON &&
            instruction->flow != RETURNS)
            instruction->target = (uint64_t)operand->imm;
        if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP) {
            instruction->operand = decoded->address + decoded->size + (uint64_t)operand->mem.disp;
            instruction->operand_offset = detail->encoding.modrm_offset + 1U;
        }
    }
}

bool code_decode(const struct module_files *files, uint64_t address,
                 struct instruction *instruction)
{
    GElf_Phdr segment;
    const unsigned char *bytes;
    for (int index = 0; (bytes = next_code(files, &index, &segment)) &&
                        address - segment.p_vaddr >= segment.p_filesz;)
        continue;
    if (!bytes)
        return false;
    bytes += address - segment.p_vaddr;
    size_t left = segment.p_filesz - (address - segment.p_vaddr);
    *instruction = (struct instruction){.address = address, .bytes = bytes};
    if (!capstone.disasm_iter(capstone.handle, &bytes, &left, &address, capstone.decoded))
        return false;
    instruction->size = capstone.decoded->size;
    describe(capstone.decoded, instruction);
    return true;
}

const char *code_import_at(const struct module_files *files, uint64_t place)
{
    Elf *elf = files->binary->elf;
    GElf_Shdr header, table;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
                             ? elf_getdata(section, NULL)
                             : NULL;
        GElf_Rela relocation;
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            if (relocation.r_offset != place)
                continue;
            Elf_Scn *symbols = elf_getscn(elf, header.sh_link);
            return gelf_getshdr(symbols, &table) &&
                           gelf_getsym(elf_getdata(symbols, NULL),
                                       (int)GELF_R_SYM(relocation.r_info), &symbol)
                       ? elf_strptr(elf, table.sh_link, symbol.st_name)
                       : NULL;
        }
    }
    return NULL;
}

bool code_is_called(const struct module_files *files, uint64_t address)
{
    GElf_Phdr segment;
    int32_t distance;
    const unsigned char *bytes;
    for (int index = 0; (bytes = next_code(files, &index, &segment));) {
        for (uint64_t at = 1; at + sizeof distance <= segment.p_filesz; at++) {
            memcpy(&distance, bytes + at, sizeof distance);
            if ((bytes[at - 1] == CALL_OPCODE || bytes[at - 1] == JUMP_OPCODE) &&
                segment.p_vaddr + at + sizeof distance + (uint64_t)distance == address)
                return true;
        }
    }
    return false;
}
