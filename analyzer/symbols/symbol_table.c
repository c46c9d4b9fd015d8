#include "analyzer/symbols/symbol_table.h"

#include <gelf.h>
#include <string.h>

static bool read_section(struct symbol_table *table, const struct elf_file *file, const char *name)
{
    static const char ada_prefix[] = "__gnat_";
    Elf_Scn *section = file ? elf_file_section(file, name) : NULL;
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return false;
    Elf_Data *symbols = elf_getdata(section, NULL);
    Elf_Data *strings = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
    if (!symbols || !strings || !strings->d_buf || strings->d_size == 0)
        return false;
    const char *text = strings->d_buf;
    if (text[strings->d_size - 1] != '\0')
        return false;

    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name == 0 || symbol.st_name >= strings->d_size)
            continue;
        address_ranges_add(&table->functions, symbol.st_value, symbol.st_value + symbol.st_size,
                           (uint32_t)table->names.count);
        array_push(&table->names, text + symbol.st_name);
    }
    for (const char *at = text; at < text + strings->d_size; at += strlen(at) + 1)
        if (at[0] == '_' && strncmp(at, ada_prefix, strlen(ada_prefix)) == 0)
            table->uses_ada_runtime = true;
    return true;
}

void symbol_table_read(struct symbol_table *table, const struct elf_file *binary,
                       const struct elf_file *debug)
{
    /* A binary's own table may have been stripped in part, so its exports count too. */
    if (!read_section(table, debug, ".symtab")) {
        read_section(table, binary, ".symtab");
        read_section(table, binary, ".dynsym");
    }
    address_ranges_sort(&table->functions);
}

static bool is_mpi_twin(const char *profiling_name, const char *name)
{
    return profiling_name[0] == 'P' && strncmp(name, "MPI_", strlen("MPI_")) == 0 &&
           strcmp(profiling_name + 1, name) == 0;
}

/* PMPI_X beats MPI_X; then the shortest, versions aside; then one with a version; then the first
 * in the alphabet. */
static bool is_preferred(const char *name, const char *rival)
{
    if (is_mpi_twin(name, rival) || is_mpi_twin(rival, name))
        return name[0] == 'P';
    size_t length = strcspn(name, "@");
    size_t rival_length = strcspn(rival, "@");
    if (length != rival_length)
        return length < rival_length;
    if (name[length] != rival[length])
        return name[length] == '@';
    return strcmp(name, rival) < 0;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct address_range *found = address_ranges_find(&table->functions, address);
    if (!found)
        return NULL;
    const char *best = table->names.items[found->id];
    for (const struct address_range *alias = found; alias > table->functions.list.items;) {
        alias--;
        if (alias->start != found->start || alias->end != found->end)
            break;
        if (is_preferred(table->names.items[alias->id], best))
            best = table->names.items[alias->id];
    }
    return best;
}

void symbol_table_free(struct symbol_table *table)
{
    address_ranges_free(&table->functions);
    array_free(&table->names);
}
