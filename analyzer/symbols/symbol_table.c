#include "analyzer/symbols/symbol_table.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <gelf.h>
#include <libiberty/demangle.h>
#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_function(struct symbol_table *table, const GElf_Sym *symbol, const char *name)
{
    address_ranges_add(&table->functions, symbol->st_value, symbol->st_value + symbol->st_size,
                       (uint32_t)table->names.count);
    array_push(&table->names, name);
}

static bool is_function(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
           symbol->st_name != 0;
}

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
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if (is_function(&symbol) && symbol.st_name < strings->d_size)
            add_function(table, &symbol, text + symbol.st_name);
    for (const char *at = text; at < text + strings->d_size; at += strlen(at) + 1)
        if (at[0] == '_' && strncmp(at, ada_prefix, strlen(ada_prefix)) == 0)
            table->uses_ada_runtime = true;
    return true;
}

int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                       const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base;
    (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

/* MiniDebugInfo: Fedora and RHEL leave a compressed table in the files that they strip. */
static void read_compressed_table(struct symbol_table *table, const struct elf_file *binary)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_debug_file};
    if (!binary || !elf_file_section(binary, ".gnu_debugdata"))
        return;
    Dwfl *session = dwfl_begin(&callbacks);
    int descriptor = fcntl(binary->descriptor, F_DUPFD_CLOEXEC, 0);
    Dwfl_Module *module =
        descriptor < 0 ? NULL : dwfl_report_elf(session, "", binary->path, descriptor, 0, true);
    if (!module && descriptor >= 0)
        close(descriptor);
    int count = dwfl_module_getsymtab(module);
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && is_function(&symbol))
            add_function(table, &symbol, text_set_add(&table->copies, name));
    }
    dwfl_end(session);
}

void symbol_table_read(struct symbol_table *table, const struct elf_file *binary,
                       const struct elf_file *debug)
{
    /* A binary's own table may have been stripped in part, so its exports count too. */
    if (!read_section(table, debug, ".symtab")) {
        if (!read_section(table, binary, ".symtab"))
            read_compressed_table(table, binary);
        read_section(table, binary, ".dynsym");
    }
    address_ranges_sort(&table->functions);
}

void symbol_table_read_exports(struct symbol_table *table, const struct elf_file *binary)
{
    read_section(table, binary, ".dynsym");
    address_ranges_sort(&table->functions);
}

static bool is_mpi_twin(const char *profiling_name, const char *name)
{
    return profiling_name[0] == 'P' && strncmp(name, "MPI_", strlen("MPI_")) == 0 &&
           strcmp(profiling_name + 1, name) == 0;
}

/* Of several names for one address, PMPI_X is preferred to MPI_X; then the shortest, versions
 * aside; then one with a version; then the first in the alphabet. */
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
    const struct numbered_range *found = address_ranges_find(&table->functions, address);
    if (!found)
        return NULL;
    const char *best = table->names.items[found->id];
    for (const struct numbered_range *alias = found; alias > table->functions.list.items;) {
        alias--;
        if (alias->start != found->start || alias->end != found->end)
            break;
        if (is_preferred(table->names.items[alias->id], best))
            best = table->names.items[alias->id];
    }
    return best;
}

/* A constructor's two symbols give one name, and so do a symbol's versions and local aliases. */
static char *plain_name(const char *symbol)
{
    char *stem = xstrndup(symbol, strcspn(symbol, "@.")), *name = demangle(stem, false);
    if (!name)
        return stem;
    free(stem);
    return name;
}

bool symbol_table_is_folded(const struct symbol_table *table, uint64_t address)
{
    const struct numbered_range *found = address_ranges_find(&table->functions, address);
    bool differ = false;
    for (const struct numbered_range *alias = found; found && !differ &&
                                                     alias > table->functions.list.items &&
                                                     alias[-1].start == found->start;) {
        const char *one = table->names.items[found->id], *other = table->names.items[(--alias)->id];
        if (strcmp(one, other) == 0)
            continue;
        char *names[] = {plain_name(one), plain_name(other)};
        differ = strcmp(names[0], names[1]) != 0;
        free(names[0]);
        free(names[1]);
    }
    return differ;
}

void symbol_table_free(struct symbol_table *table)
{
    address_ranges_free(&table->functions);
    array_free(&table->names);
    text_set_free(&table->copies);
}

/* libiberty gives up at 1,024 characters, to spare the stack, but templates pass that easily. */
enum { LONGEST_SAFE_SYMBOL = 8192 };

static char *demangle_ada(const char *symbol)
{
    char *name = ada_demangle(symbol, DMGL_GNAT);
    if (name[0] != '<') /* That is how it says no. */
        return name;
    free(name);
    return NULL;
}

char *demangle(const char *symbol, bool is_ada)
{
    if (symbol[0] != '_' && !is_ada)
        return NULL;
    size_t length = strcspn(symbol, "@");
    char *stem = xstrndup(symbol, length);
    int style = DMGL_AUTO | DMGL_ANSI | DMGL_PARAMS;
    char *name =
        cplus_demangle(stem, length <= LONGEST_SAFE_SYMBOL ? style | DMGL_NO_RECURSE_LIMIT : style);
    if (!name && is_ada)
        name = demangle_ada(stem);
    free(stem);
    return name && symbol[length] ? reconcat(name, name, symbol + length, NULL) : name;
}

char *number_closure(const char *name, const char *dwarf_name)
{
    static const char unnumbered[] = "{{closure}}";
    if (!dwarf_name || dwarf_name[0] != '{' || strlen(name) < strlen(unnumbered))
        return NULL;
    size_t kept = strlen(name) - strlen(unnumbered);
    if (strcmp(name + kept, unnumbered) != 0)
        return NULL;
    return xasprintf("%.*s%.*s", (int)kept, name, (int)strcspn(dwarf_name, "<"), dwarf_name);
}
