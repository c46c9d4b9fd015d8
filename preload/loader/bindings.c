#include "preload/loader/bindings.h"

#include <string.h>
#include <sys/mman.h>

#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"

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

void bindings_visit_module(const struct dl_phdr_info *module, const Elf64_Dyn *dynamic,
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
            bindings_visit_module(module,
                                  (const void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr),
                                  *(import_visitor **)visit);
    return 0;
}

void bindings_visit_imports(import_visitor *visit)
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

/* Makes a part of one segment writable, or as it was. */
static bool set_writable(const struct dl_phdr_info *module, struct address_range range,
                         bool is_open)
{
    int protection = page_protection(module, range.start);
    uintptr_t start = range.start & -page_size;
    return protection != PROT_NONE && system_call(SYS_mprotect, start, range.end - start,
                                                  protection | (is_open ? PROT_WRITE : 0)) == 0;
}

void bindings_write(const struct dl_phdr_info *module, void *place, uintptr_t value)
{
    struct address_range word = {(uintptr_t)place, (uintptr_t)place + sizeof value};
    if (word.start % sizeof value != 0 || !set_writable(module, word, true))
        return;
    *(uintptr_t *)place = value;
    set_writable(module, word, false);
}

static void widen(struct address_range *range, const void *start, size_t size)
{
    if (!range->end || (uintptr_t)start < range->start)
        range->start = (uintptr_t)start;
    if ((uintptr_t)start + size > range->end)
        range->end = (uintptr_t)start + size;
}

struct search {
    const struct link_map *module;
    struct dl_phdr_info found;
};

static int match_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    if (module->dlpi_addr == search->module->l_addr)
        search->found = *module;
    return search->found.dlpi_phdr != NULL;
}

static struct dl_phdr_info segments_of(const struct link_map *module)
{
    struct search search = {.module = module};
    dl_iterate_phdr(match_module, &search);
    return search.found;
}

void bindings_withdraw(const struct link_map *module, const char *const *names)
{
    struct address_range symbols = {0};
    for (const char *const *name = names; *name; name++) {
        const Elf64_Sym *symbol = symbols_find(module, *name);
        if (!symbol)
            return;
        widen(&symbols, symbol, sizeof *symbol);
    }
    struct dl_phdr_info segments = segments_of(module);
    if (!set_writable(&segments, symbols, true))
        return;
    /* The loader takes a symbol whose value is 0 for no definition. */
    for (const char *const *name = names; *name; name++)
        symbols_find(module, *name)->st_value = 0;
    set_writable(&segments, symbols, false);
}

static const struct disguised_function *revealed;
static const struct link_map *revealing_module;

static void bind_weak_import(const struct dl_phdr_info *module, const char *name, void **place)
{
    if ((uintptr_t)place % sizeof *place != 0 || *place)
        return;
    for (const struct disguised_function *at = revealed; at->name; at++) {
        const Elf64_Sym *symbol =
            strcmp(name, at->name) == 0 ? symbols_find(revealing_module, name) : NULL;
        if (symbol)
            bindings_write(module, place, revealing_module->l_addr + symbol->st_value);
    }
}

void bindings_reveal(const struct link_map *module, const struct disguised_function *list)
{
    struct dl_phdr_info segments = segments_of(module);
    char *names = dynamic_table(module->l_ld, DT_STRTAB, module->l_addr);
    struct address_range range = {(uintptr_t)names,
                                  (uintptr_t)names + dynamic_value(module->l_ld, DT_STRSZ)};
    if (!set_writable(&segments, range, true))
        return;
    for (const struct disguised_function *at = list; at->name; at++) {
        const Elf64_Sym *symbol = symbols_find(module, at->disguise);
        if (symbol)
            memcpy(names + symbol->st_name, at->name, strlen(at->name));
    }
    set_writable(&segments, range, false);
    revealed = list;
    revealing_module = module;
    bindings_visit_imports(bind_weak_import);
}

/* Only the start rebinds, and it has one thread. */
static const struct rebinding *rebindings;
static struct address_range rebound_code;

enum { MAX_REBOUND_LISTS = 8 };

static struct rebound_list {
    const struct link_map *module;
    const struct rebinding *list;
} rebound_lists[MAX_REBOUND_LISTS];
static size_t rebound_count;

static void rebind_import(const struct dl_phdr_info *module, const char *name, void **place)
{
    if ((uintptr_t)place % sizeof *place != 0 || !range_holds(rebound_code, (uintptr_t)*place))
        return;
    for (const struct rebinding *at = rebindings; at->name; at++)
        if (*place == *at->original && strcmp(name, at->name) == 0)
            bindings_write(module, place, (uintptr_t)at->replacement);
}

static Elf64_Sym *function_in(const struct link_map *module, const char *name)
{
    Elf64_Sym *symbol = symbols_find(module, name);
    return symbol && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
               ? symbol
               : NULL;
}

void bindings_rebind(const struct link_map *module, const struct rebinding *list)
{
    struct address_range symbols = {0};
    rebound_code = (struct address_range){0};
    for (const struct rebinding *at = list; module && at->name; at++) {
        const Elf64_Sym *symbol = function_in(module, at->name);
        if (!symbol)
            continue;
        *at->original = (void *)(module->l_addr + symbol->st_value);
        widen(&symbols, symbol, sizeof *symbol);
        widen(&rebound_code, *at->original, 1);
    }
    if (!symbols.end)
        return;
    struct dl_phdr_info segments = segments_of(module);
    if (set_writable(&segments, symbols, true)) {
        for (const struct rebinding *at = list; at->name; at++) {
            Elf64_Sym *symbol = function_in(module, at->name);
            if (symbol)
                symbol->st_value = (uintptr_t)at->replacement - module->l_addr;
        }
        set_writable(&segments, symbols, false);
    }
    if (rebound_count < MAX_REBOUND_LISTS)
        rebound_lists[rebound_count++] = (struct rebound_list){module, list};
    rebindings = list;
    bindings_visit_imports(rebind_import);
}

struct rebound_function bindings_find_rebound(const void *address)
{
    const struct link_map *holder = module_at(address);
    for (const struct rebound_list *each = rebound_lists; each < rebound_lists + rebound_count;
         each++) {
        for (const struct rebinding *at = each->list; at->name; at++) {
            if (address == at->replacement)
                return (struct rebound_function){each->module, at->name, address};
            const Elf64_Sym *symbol = holder == each->module ? function_in(holder, at->name) : NULL;
            if (symbol && (uintptr_t)address - (uintptr_t)*at->original < symbol->st_size)
                return (struct rebound_function){holder, at->name, *at->original};
        }
    }
    return (struct rebound_function){0};
}
