#include "analyzer/symbols/variables.h"

#include <dwarf.h>
#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/symbols/dwarf/unit_code.h"
#include "analyzer/symbols/known.h"
#include "analyzer/symbols/symbol_table.h"

struct variable {
    const char *symbol;
    uint64_t start;
    Dwarf_Die entry; /* Zeroed until it has been found. */
};

struct variables {
    struct module_files *files;
    struct address_ranges ranges;
    ARRAY(struct variable) list;
    bool has_entries;
};

static bool read_table(struct variables *variables, const struct elf_file *file, const char *name)
{
    Elf_Scn *section = file ? elf_file_section(file, name) : NULL;
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return false;
    Elf_Data *symbols = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *text =
            GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF
                ? elf_strptr(file->elf, header.sh_link, symbol.st_name)
                : NULL;
        if (!text || !*text)
            continue;
        address_ranges_add(&variables->ranges, symbol.st_value, symbol.st_value + symbol.st_size,
                           (uint32_t)variables->list.count);
        array_push(&variables->list, (struct variable){.symbol = text, .start = symbol.st_value});
    }
    return true;
}

struct variables *variables_open(struct symbolizer *symbolizer, const struct module *module)
{
    struct known_module *known = symbolizer_open_module(symbolizer, module);
    symbolizer_reopen_if_overwritten(symbolizer, known);
    struct variables *variables = xcalloc(1, sizeof *variables);
    const struct module_files *files = variables->files = &known->files;
    if (!read_table(variables, files->debug, ".symtab") &&
        !read_table(variables, files->binary, ".symtab"))
        read_table(variables, files->binary, ".dynsym");
    address_ranges_sort(&variables->ranges);
    return variables;
}

void variables_close(struct variables *variables)
{
    if (!variables)
        return;
    address_ranges_free(&variables->ranges);
    array_free(&variables->list);
    free(variables);
}

uint32_t variables_find(const struct variables *variables, uint64_t offset)
{
    const struct numbered_range *range = address_ranges_find(&variables->ranges, offset);
    return range ? range->id : NO_ID;
}

/* gcc numbers the static variables of functions: "cache.0". */
char *variables_name(const struct variables *variables, uint32_t id)
{
    const char *symbol = variables->list.items[id].symbol, *dot = strrchr(symbol, '.');
    char *name = demangle(symbol, false);
    bool is_numbered = dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];
    return name ? name
                : xstrndup(symbol, is_numbered ? (size_t)(dot - symbol) : strcspn(symbol, "@"));
}

/* 0 unless it has a fixed one. */
static uint64_t address_of(Dwarf_Die *entry)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operations;
    size_t count;
    Dwarf_Addr address = 0;
    if (!dwarf_attr(entry, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &operations, &count) != 0 || count != 1)
        return 0;
    if (operations->atom == DW_OP_addrx &&
        dwarf_getlocation_attr(&location, operations, &indexed) == 0)
        dwarf_formaddr(&indexed, &address);
    return operations->atom == DW_OP_addr ? operations->number : address;
}

static void find_entries(struct variables *variables, Dwarf_Die *scope, int depth)
{
    Dwarf_Die entry;
    for (int outcome = dwarf_child(scope, &entry); outcome == 0;
         outcome = dwarf_siblingof(&entry, &entry)) {
        int tag = dwarf_tag(&entry);
        uint32_t id =
            tag == DW_TAG_variable ? variables_find(variables, address_of(&entry)) : NO_ID;
        if (id != NO_ID)
            variables->list.items[id].entry = entry;
        if ((tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) &&
            depth < ENTRY_MAX_STEPS)
            find_entries(variables, &entry, depth + 1);
    }
}

uint64_t variables_start(const struct variables *variables, uint32_t id)
{
    return variables->list.items[id].start;
}

struct module_files *variables_files(const struct variables *variables)
{
    return variables->files;
}

Dwarf_Die variables_entry(struct variables *variables, uint32_t id)
{
    const struct module_files *files = variables->files;
    Dwarf_Die unit_entry;
    for (Dwarf_CU *unit = NULL;
         !variables->has_entries && files->sources &&
         dwarf_get_units((files->debug ? files->debug : files->binary)->dwarf, unit, &unit, NULL,
                         NULL, &unit_entry, NULL) == 0;)
        find_entries(variables, &unit_entry, 0);
    variables->has_entries = true;
    return variables->list.items[id].entry;
}

struct source_line variables_place(struct variables *variables, uint32_t id)
{
    Dwarf_Die entry = variables_entry(variables, id);
    return entry.addr ? source_index_declare(variables->files->sources, &entry)
                      : (struct source_line){0};
}
