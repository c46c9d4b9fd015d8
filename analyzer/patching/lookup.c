#include "analyzer/patching/lookup.h"

#include <gelf.h>
#include <string.h>

static uint64_t first_symbol(const struct elf_file *file, const char *table, name_test *accepts,
                             const void *context, bool only_global)
{
    Elf_Scn *section = file ? elf_file_section(file, table) : NULL;
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return 0;
    Elf_Data *symbols = elf_getdata(section, NULL),
             *strings = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
    const char *text = strings ? strings->d_buf : NULL;
    if (!text || strings->d_size == 0 || text[strings->d_size - 1] != '\0')
        return 0;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_value && symbol.st_name < strings->d_size &&
            (!only_global || GELF_ST_BIND(symbol.st_info) != STB_LOCAL) &&
            accepts(text + symbol.st_name, context))
            return symbol.st_value;
    return 0;
}

uint64_t lookup_first(const struct elf_file *file, const char *table, name_test *accepts,
                      const void *context)
{
    return first_symbol(file, table, accepts, context, false);
}

static bool is_same(const char *name, const void *wanted)
{
    return strcmp(name, wanted) == 0;
}

bool lookup_is_global(const struct elf_file *file, const char *name, uint64_t address)
{
    return first_symbol(file, ".symtab", is_same, name, true) == address;
}

bool lookup_is_imported(const struct elf_file *file, const char *name)
{
    Elf_Scn *section = elf_file_section(file, ".dynsym");
    GElf_Shdr header;
    Elf_Data *symbols =
        section && gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *text = symbol.st_shndx == SHN_UNDEF
                               ? elf_strptr(file->elf, header.sh_link, symbol.st_name)
                               : NULL;
        if (text && strcmp(text, name) == 0)
            return true;
    }
    return false;
}

uint64_t lookup_export(const struct elf_file *file, const char *name)
{
    return lookup_first(file, ".dynsym", is_same, name);
}
