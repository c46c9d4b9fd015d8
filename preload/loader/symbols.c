#include "preload/loader/symbols.h"

#include <string.h>

enum { VERSION_IS_HIDDEN = 0x8000 };

struct gnu_hash {
    uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    uint64_t filter[];
};

uintptr_t dynamic_value(const Elf64_Dyn *dynamic, int64_t tag)
{
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic->d_un.d_val;
    return 0;
}

/* The loader relocates some of these entries, unless they are read-only. */
void *dynamic_table(const Elf64_Dyn *dynamic, int64_t tag, uintptr_t bias)
{
    uintptr_t address = dynamic_value(dynamic, tag);
    return (void *)(address && address < bias ? address + bias : address);
}

static void *table_of(const struct link_map *module, int64_t tag)
{
    return dynamic_table(module->l_ld, tag, module->l_addr);
}

/* The System V table, which is all that some linkers write, holds the imports too. */
static Elf64_Sym *find_by_old_hash(const struct link_map *module, const char *name)
{
    const uint32_t *table = table_of(module, DT_HASH);
    Elf64_Sym *symbols = table_of(module, DT_SYMTAB);
    const char *names = table_of(module, DT_STRTAB);
    if (!table || !table[0])
        return NULL;
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
    }
    const uint32_t *buckets = table + 2, *chain = buckets + table[0];
    for (uint32_t at = buckets[hash % table[0]]; at != STN_UNDEF; at = chain[at])
        if (strcmp(names + symbols[at].st_name, name) == 0)
            return &symbols[at];
    return NULL;
}

Elf64_Sym *symbols_find(const struct link_map *module, const char *name)
{
    const struct gnu_hash *table = table_of(module, DT_GNU_HASH);
    Elf64_Sym *symbols = table_of(module, DT_SYMTAB);
    const Elf64_Half *versions = table_of(module, DT_VERSYM);
    const char *names = table_of(module, DT_STRTAB);
    if (!table)
        return find_by_old_hash(module, name);
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chain = buckets + table->bucket_count;
    for (uint32_t at = buckets[hash % table->bucket_count]; at >= table->first_hashed; at++) {
        if (strcmp(names + symbols[at].st_name, name) == 0 &&
            !(versions && versions[at] & VERSION_IS_HIDDEN))
            return &symbols[at];
        if (chain[at - table->first_hashed] & 1)
            break;
    }
    return NULL;
}

const struct link_map *symbols_first_definer(const struct link_map *module, const char *name)
{
    for (; module; module = module->l_next) {
        const Elf64_Sym *symbol = symbols_find(module, name);
        if (symbol && symbol->st_shndx != SHN_UNDEF)
            return module;
    }
    return NULL;
}

/* The index of the import, or 0. GNU's table hashes no imports, and so they come first. */
static uint32_t find_import(const struct link_map *module, const char *name)
{
    const struct gnu_hash *table = table_of(module, DT_GNU_HASH);
    const Elf64_Sym *symbols = table_of(module, DT_SYMTAB);
    const char *names = table_of(module, DT_STRTAB);
    if (!table) {
        const Elf64_Sym *symbol = find_by_old_hash(module, name);
        return symbol && symbol->st_shndx == SHN_UNDEF ? (uint32_t)(symbol - symbols) : 0;
    }
    uint32_t at = table->first_hashed;
    while (at > 0 && (names[symbols[--at].st_name] != name[0] ||
                      strcmp(names + symbols[at].st_name, name) != 0))
        continue;
    return at;
}

bool symbols_is_imported(const struct link_map *module, const char *name)
{
    return find_import(module, name) > 0;
}

/* The tables of versions are lists, linked by offsets that are 0 at the end. */
static const void *linked(const void *from, uint32_t offset)
{
    return offset ? (const char *)from + offset : NULL;
}

const char *symbols_version_defined(const struct link_map *module, const char *name)
{
    const Elf64_Sym *symbol = symbols_find(module, name), *symbols = table_of(module, DT_SYMTAB);
    const Elf64_Half *versions = table_of(module, DT_VERSYM);
    const char *names = table_of(module, DT_STRTAB);
    for (const Elf64_Verdef *version = table_of(module, DT_VERDEF); version && versions && symbol;
         version = linked(version, version->vd_next))
        if (version->vd_ndx == versions[symbol - symbols] && !(version->vd_flags & VER_FLG_BASE))
            return names +
                   ((const Elf64_Verdaux *)((const char *)version + version->vd_aux))->vda_name;
    return NULL;
}

const char *symbols_version_imported(const struct link_map *module, const char *name)
{
    const Elf64_Half *versions = table_of(module, DT_VERSYM);
    const char *names = table_of(module, DT_STRTAB);
    uint32_t at = versions ? find_import(module, name) : 0;
    for (const Elf64_Verneed *file = table_of(module, DT_VERNEED); file && at > 0;
         file = linked(file, file->vn_next))
        for (const Elf64_Vernaux *version = linked(file, file->vn_aux); version;
             version = linked(version, version->vna_next))
            if (version->vna_other == versions[at])
                return names + version->vna_name;
    return NULL;
}

void *symbols_address(const struct link_map *module, const char *name)
{
    const Elf64_Sym *symbol = symbols_find(module, name);
    return symbol && symbol->st_shndx != SHN_UNDEF ? (void *)(module->l_addr + symbol->st_value)
                                                   : NULL;
}
