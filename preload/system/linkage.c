#include "preload/system/linkage.h"

#include <sys/mman.h>

#include "preload/system/kernel.h"
#include "preload/system/symbols.h"

#if defined(__x86_64__)
enum { BINDS_CALL = R_X86_64_JUMP_SLOT, BINDS_GOT = R_X86_64_GLOB_DAT, BINDS_DATA = R_X86_64_64 };
#else
enum {
    BINDS_CALL = R_AARCH64_JUMP_SLOT,
    BINDS_GOT = R_AARCH64_GLOB_DAT,
    BINDS_DATA = R_AARCH64_ABS64
};
#endif

static void visit_relocations(const struct dl_phdr_info *module, const Elf64_Dyn *dynamic,
                              int64_t table_tag, int64_t size_tag, import_visitor *visit)
{
    const Elf64_Rela *relocations = dynamic_table(dynamic, table_tag, module->dlpi_addr);
    const Elf64_Sym *symbols = dynamic_table(dynamic, DT_SYMTAB, module->dlpi_addr);
    const char *names = dynamic_table(dynamic, DT_STRTAB, module->dlpi_addr);
    size_t count = relocations ? dynamic_value(dynamic, size_tag) / sizeof *relocations : 0;
    size_t unnamed = table_tag == DT_RELA ? dynamic_value(dynamic, DT_RELACOUNT) : 0;
    for (size_t i = unnamed; i < count; i++) {
        uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if ((type == BINDS_CALL || type == BINDS_GOT || type == BINDS_DATA) &&
            relocations[i].r_addend == 0 && symbol->st_shndx == SHN_UNDEF)
            visit(module, names + symbol->st_name,
                  (void **)(module->dlpi_addr + relocations[i].r_offset));
    }
}

void linkage_visit_module(const struct dl_phdr_info *module, const Elf64_Dyn *dynamic,
                          import_visitor *visit)
{
    visit_relocations(module, dynamic, DT_JMPREL, DT_PLTRELSZ, visit);
    visit_relocations(module, dynamic, DT_RELA, DT_RELASZ, visit);
}

static int visit_module(struct dl_phdr_info *module, size_t size, void *visit)
{
    (void)size;
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            linkage_visit_module(module,
                                 (const void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr),
                                 *(import_visitor **)visit);
    return 0;
}

void linkage_visit_imports(import_visitor *visit)
{
    dl_iterate_phdr(visit_module, &visit);
}

static int page_protection(const struct dl_phdr_info *module, uintptr_t address)
{
    int protection = PROT_NONE;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        struct address_range sealed = {start & -page_size, end & -page_size};
        if (segment->p_type == PT_GNU_RELRO && range_holds(sealed, address))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && range_holds((struct address_range){start, end}, address))
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

void linkage_write(const struct dl_phdr_info *module, void *place, uintptr_t value)
{
    int protection = page_protection(module, (uintptr_t)place);
    uintptr_t page = (uintptr_t)place & -page_size;
    if (protection == PROT_NONE || (uintptr_t)place % sizeof value != 0 ||
        system_call(SYS_mprotect, page, 1, protection | PROT_WRITE) != 0)
        return;
    *(uintptr_t *)place = value;
    system_call(SYS_mprotect, page, 1, protection);
}

struct redefinition {
    uintptr_t bias;
    Elf64_Sym *symbol;
    uintptr_t replacement;
};

static int redefine_in_module(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    const struct redefinition *wanted = argument;
    if (module->dlpi_addr != wanted->bias)
        return 0;
    linkage_write(module, &wanted->symbol->st_value, wanted->replacement - wanted->bias);
    return 1;
}

void linkage_redefine(const struct link_map *module, const char *name, void *replacement)
{
    struct redefinition wanted = {module->l_addr, symbols_find(module, name),
                                  (uintptr_t)replacement};
    if (wanted.symbol && ELF64_ST_TYPE(wanted.symbol->st_info) == STT_FUNC)
        dl_iterate_phdr(redefine_in_module, &wanted);
}

struct withdrawal {
    const struct link_map *module;
    const char *const *names;
};

/* The symbols share a page or two, and each is opened only once. */
static int withdraw_in_module(struct dl_phdr_info *module, size_t size, void *argument)
{
    (void)size;
    const struct withdrawal *wanted = argument;
    if (module->dlpi_addr != wanted->module->l_addr)
        return 0;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const char *const *name = wanted->names; *name; name++) {
        const Elf64_Sym *symbol = symbols_find(wanted->module, *name);
        if (!symbol)
            return 1;
        start = (uintptr_t)symbol < start ? (uintptr_t)symbol : start;
        end = (uintptr_t)(symbol + 1) > end ? (uintptr_t)(symbol + 1) : end;
    }
    int protection = page_protection(module, start);
    start &= -page_size;
    if (system_call(SYS_mprotect, start, end - start, protection | PROT_WRITE) != 0)
        return 1;
    /* The loader takes a symbol whose value is 0 for no definition. */
    for (const char *const *name = wanted->names; *name; name++)
        symbols_find(wanted->module, *name)->st_value = 0;
    system_call(SYS_mprotect, start, end - start, protection);
    return 1;
}

void linkage_withdraw(const struct link_map *module, const char *const *names)
{
    dl_iterate_phdr(withdraw_in_module, &(struct withdrawal){module, names});
}
