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

bool code_is_x86_64(const struct module_files *files)
{
    GElf_Ehdr header;
    return gelf_getehdr(files->binary->elf, &header) && header.e_machine == EM_X86_64;
}

/* The next loaded segment after `*index` that has this flag, or NULL. */
static const unsigned char *next_segment(const struct module_files *files, unsigned flag,
                                         int *index, GElf_Phdr *segment)
{
    size_t size;
    const char *image = elf_rawfile(files->binary->elf, &size);
    while (image && gelf_getphdr(files->binary->elf, (*index)++, segment))
        if (segment->p_type == PT_LOAD && segment->p_flags & flag && segment->p_offset <= size &&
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

static int64_t signed_field(uint32_t word, unsigned first, unsigned width)
{
    return (int32_t)(word << (32 - first - width)) >> (32 - width);
}

/* An import is reached by adrp and ldr, shortly before a branch to the register that they load. */
static uint64_t place_loaded_aarch64(const struct instruction *branch, unsigned reg,
                                     uint64_t before)
{
    enum { LOOKED_BACK_BYTES = 24, PAGE_BYTES = 4096 };
    int64_t offset = -1;
    for (uint64_t back = 4; back <= before && back <= LOOKED_BACK_BYTES; back += 4) {
        uint32_t word;
        memcpy(&word, branch->bytes - back, sizeof word);
        bool is_ldr = (word & 0xFFC00000) == 0xF9400000,
             is_adrp = (word & 0x9F000000) == 0x90000000;
        if (offset < 0 && is_ldr && word % 32 == reg) {
            offset = (int64_t)(word >> 10 & 0xFFF) * 8;
            reg = word >> 5 & 31;
        } else if (offset >= 0 && is_adrp && word % 32 == reg) {
            int64_t pages = signed_field(word, 5, 19) * 4 + (word >> 29 & 3);
            return ((branch->address - back) & -(uint64_t)PAGE_BYTES) +
                   (uint64_t)(pages * PAGE_BYTES + offset);
        }
    }
    return 0;
}

/* `before` is how many bytes of the segment precede the instruction. */
static void describe_aarch64(struct instruction *instruction, uint64_t before)
{
    uint32_t word;
    memcpy(&word, instruction->bytes, sizeof word);
    instruction->size = sizeof word;
    if ((word & 0x7C000000) == 0x14000000) { /* b, bl */
        instruction->flow = word >> 31 ? CALLS : JUMPS;
        instruction->target = instruction->address + (uint64_t)(signed_field(word, 0, 26) * 4);
    } else if ((word & 0xFFDFFC1F) == 0xD61F0000) { /* br, blr */
        instruction->flow = word >> 21 & 1 ? CALLS : JUMPS;
        instruction->operand = place_loaded_aarch64(instruction, word >> 5 & 31, before);
    }
}

bool code_decode(const struct module_files *files, uint64_t address,
                 struct instruction *instruction)
{
    GElf_Phdr segment;
    const unsigned char *bytes;
    for (int index = 0; (bytes = next_segment(files, PF_X, &index, &segment)) &&
                        address - segment.p_vaddr >= segment.p_filesz;)
        continue;
    if (!bytes)
        return false;
    bytes += address - segment.p_vaddr;
    size_t left = segment.p_filesz - (address - segment.p_vaddr);
    *instruction = (struct instruction){.address = address, .bytes = bytes};
    if (!code_is_x86_64(files)) {
        if (left >= sizeof(uint32_t))
            describe_aarch64(instruction, address - segment.p_vaddr);
        return instruction->size > 0;
    }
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

bool code_has_text(const struct module_files *files, const char *text)
{
    GElf_Phdr segment;
    const unsigned char *bytes;
    for (int index = 0; (bytes = next_segment(files, PF_R, &index, &segment));)
        if (memmem(bytes, segment.p_filesz, text, strlen(text)))
            return true;
    return false;
}

bool code_is_called(const struct module_files *files, uint64_t address)
{
    GElf_Phdr segment;
    int32_t distance;
    const unsigned char *bytes;
    for (int index = 0; (bytes = next_segment(files, PF_X, &index, &segment));) {
        for (uint64_t at = 1; at + sizeof distance <= segment.p_filesz; at++) {
            memcpy(&distance, bytes + at, sizeof distance);
            if ((bytes[at - 1] == CALL_OPCODE || bytes[at - 1] == JUMP_OPCODE) &&
                segment.p_vaddr + at + sizeof distance + (uint64_t)distance == address)
                return true;
        }
    }
    return false;
}
