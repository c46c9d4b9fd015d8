#include "analyzer/types/layouts.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/symbols/dwarf/unit_code.h"
#include "analyzer/types/type_names.h"

#define NOT_READ (NO_ID - 1)

struct member {
    uint64_t offset;
    uint32_t layout;
    const char *name; /* NULL for a base class, and for an anonymous struct or union. */
};

struct layout {
    struct layout_facts facts;
    struct module_files *files;
    Dwarf_Die type;
    bool has_members;
    ARRAY(struct member) members; /* In order. */
    uint32_t inner;               /* What a pointer points to, or an array's element. */
};

struct definition {
    Dwarf_Die type;
    uint32_t next; /* Another with the same hash of its name, or NO_ID. */
};

/* The program's own structs and classes in one module. */
struct struct_index {
    struct module_files *files;
    struct id_map by_name;
    ARRAY(struct definition) definitions;
    struct id_map beginnings; /* By a first member's name and the whole's size. */
};

enum { REMEMBERED_SLOTS = 1024 };

struct remembered_slot {
    uint32_t id_plus_one;
    uint64_t offset;
    struct slot slot;
};

struct layouts {
    ARRAY(struct layout) list;
    struct id_map by_entry, by_full_name;
    ARRAY(struct struct_index *) indexes;
    struct text_set names;
    struct remembered_slot slots[REMEMBERED_SLOTS]; /* Millions of pointers lie in a few fields. */
};

struct layouts *layouts_new(void)
{
    return xcalloc(1, sizeof(struct layouts));
}

void layouts_free(struct layouts *layouts)
{
    for (size_t i = 0; i < layouts->list.count; i++)
        array_free(&layouts->list.items[i].members);
    for (size_t i = 0; i < layouts->indexes.count; i++) {
        struct struct_index *index = layouts->indexes.items[i];
        id_map_free(&index->by_name);
        id_map_free(&index->beginnings);
        array_free(&index->definitions);
        free(index);
    }
    array_free(&layouts->list);
    array_free(&layouts->indexes);
    id_map_free(&layouts->by_entry);
    id_map_free(&layouts->by_full_name);
    text_set_free(&layouts->names);
    free(layouts);
}

static bool is_struct(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type;
}

static bool is_field(Dwarf_Die *entry)
{
    return dwarf_tag(entry) == DW_TAG_inheritance ||
           (dwarf_tag(entry) == DW_TAG_member && !dwarf_hasattr(entry, DW_AT_declaration) &&
            !dwarf_hasattr(entry, DW_AT_bit_size));
}

/* Of a name without its scopes and template arguments, which compilers spell in different ways. */
static uint64_t bare_hash(const char *name)
{
    const char *end = name + strcspn(name, "<"), *start = end;
    while (start > name && start[-1] != ':')
        start--;
    return bytes_hash(0, start, (size_t)(end - start));
}

/* An anonymous struct goes by its typedef. Replaces the type by the struct. */
static const char *struct_name(Dwarf_Die *type)
{
    const char *name = NULL;
    for (int step = 0; step < ENTRY_MAX_STEPS; step++) {
        name = entry_text(type, DW_AT_name) ? entry_text(type, DW_AT_name) : name;
        int tag = dwarf_tag(type);
        if ((tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type) ||
            !entry_type(type))
            break;
    }
    return is_struct(type) ? name : NULL;
}

static void index_beginnings(struct struct_index *index, Dwarf_Die type)
{
    uint64_t bytes = entry_number(&type, DW_AT_byte_size);
    for (int step = 0; step < ENTRY_MAX_STEPS; step++) {
        int end = dwarf_child(&type, &type);
        while (!end && !is_field(&type))
            end = dwarf_siblingof(&type, &type);
        const char *name = !end && entry_type(&type) ? struct_name(&type) : NULL;
        if (!name)
            return;
        id_map_intern(&index->beginnings, number_hash(bare_hash(name), bytes), 0);
    }
}

static void index_scope(struct struct_index *index, Dwarf_Die *scope, int depth)
{
    Dwarf_Die entry;
    for (int end = dwarf_child(scope, &entry); !end && depth < ENTRY_MAX_STEPS;
         end = dwarf_siblingof(&entry, &entry)) {
        bool is_defined = is_struct(&entry) && !dwarf_hasattr(&entry, DW_AT_declaration);
        if (!is_defined && dwarf_tag(&entry) != DW_TAG_namespace)
            continue;
        const char *name = entry_text(&entry, DW_AT_name);
        if (!is_defined && name && is_listed("std __gnu_cxx", name, strlen(name)))
            continue;
        if (is_defined)
            index_beginnings(index, entry);
        if (is_defined && name) {
            uint32_t fresh = (uint32_t)index->definitions.count;
            uint32_t first = id_map_intern(&index->by_name, bare_hash(name), fresh);
            array_push(&index->definitions, (struct definition){entry, NO_ID});
            if (first != fresh) {
                index->definitions.items[fresh].next = index->definitions.items[first].next;
                index->definitions.items[first].next = fresh;
            }
        }
        index_scope(index, &entry, depth + 1);
    }
}

static const struct struct_index *index_of(struct layouts *layouts, struct module_files *files)
{
    for (size_t i = 0; i < layouts->indexes.count; i++)
        if (layouts->indexes.items[i]->files == files)
            return layouts->indexes.items[i];
    struct struct_index *index = xcalloc(1, sizeof *index);
    index->files = files;
    array_push(&layouts->indexes, index);
    const struct elf_file *holders[] = {files->debug ? files->debug : files->binary, files->shared};
    for (int i = 0; i < 2 && files->sources && holders[i] && holders[i]->dwarf; i++) {
        Dwarf_Die unit, split;
        uint8_t kind;
        for (Dwarf_CU *at = NULL;
             dwarf_get_units(holders[i]->dwarf, at, &at, NULL, &kind, &unit, &split) == 0;)
            if (unit.addr && dwarf_srclang(&unit) != DW_LANG_Rust)
                index_scope(index, kind == DW_UT_skeleton && split.addr ? &split : &unit, 0);
    }
    return index;
}

/* Files may each have a struct of one name. If their sizes differ, none is taken. */
static bool find_definition(struct layouts *layouts, struct module_files *files, const char *name,
                            Dwarf_Die *found)
{
    const struct struct_index *index = index_of(layouts, files);
    *found = (Dwarf_Die){0};
    for (uint32_t id = id_map_get(&index->by_name, bare_hash(name)); id != NO_ID;
         id = index->definitions.items[id].next) {
        Dwarf_Die type = index->definitions.items[id].type;
        if (found->addr && type_bytes(type) == type_bytes(*found))
            continue;
        char *own = type_name(files->sources, type);
        bool is_same = own && strcmp(own, name) == 0;
        free(own);
        if (is_same && found->addr)
            return false;
        if (is_same)
            *found = type;
    }
    return found->addr != NULL;
}

uint32_t layouts_find_class(struct layouts *layouts, struct module_files *files, const char *name)
{
    uint64_t key = number_hash(text_hash(0, name), (uintptr_t)files);
    uint32_t id = id_map_get(&layouts->by_full_name, key);
    Dwarf_Die type;
    if (id == NO_ID)
        id = id_map_intern(&layouts->by_full_name, key,
                           find_definition(layouts, files, name, &type)
                               ? layouts_add(layouts, files, type) + 1
                               : 0);
    return id - 1;
}

bool layouts_begins_another(struct layouts *layouts, uint32_t id, uint64_t bytes)
{
    const struct layout *layout = &layouts->list.items[id];
    return id_map_get(&index_of(layouts, layout->files)->beginnings,
                      number_hash(bare_hash(layout->facts.name), bytes)) != NO_ID;
}

static enum layout_kind kind_of(Dwarf_Die *type)
{
    switch (dwarf_tag(type)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        return LAYOUT_SCALAR;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
        return LAYOUT_POINTER;
    case DW_TAG_array_type:
        return LAYOUT_ARRAY;
    default:
        return is_struct(type) ? LAYOUT_STRUCT : LAYOUT_OPAQUE;
    }
}

static uint32_t add_new(struct layouts *layouts, struct module_files *files, Dwarf_Die named)
{
    Dwarf_Die type = named, stored;
    if (!type_peel(&type))
        return NO_ID;
    char *text = type_name(files->sources, named);
    const char *name = text_set_add(&layouts->names, text);
    free(text);
    bool is_library = name && (strncmp(name, "std::", strlen("std::")) == 0 ||
                               strncmp(name, "__gnu_cxx::", strlen("__gnu_cxx::")) == 0);
    if (dwarf_hasattr(&type, DW_AT_declaration))
        return name && !is_library ? layouts_find_class(layouts, files, name) : NO_ID;
    /* libstdc++ keeps the element of a node in an array of bytes. */
    if (is_library && strstr(name, "__gnu_cxx::__aligned_") == name &&
        template_argument(&type, NULL, &stored) && type_bytes(stored) > 0 &&
        stored.addr != named.addr && !strstr(name + 1, "__gnu_cxx::__aligned_"))
        return layouts_add(layouts, files, stored);
    struct layout layout = {{kind_of(&type), name, type_bytes(type), .is_library = is_library},
                            files,
                            type,
                            .inner = NOT_READ};
    if (layout.facts.bytes <= 0 && layout.facts.kind != LAYOUT_ARRAY)
        return NO_ID;
    array_push(&layouts->list, layout);
    return (uint32_t)layouts->list.count - 1;
}

uint32_t layouts_add(struct layouts *layouts, struct module_files *files, Dwarf_Die type)
{
    /* The map holds no NO_ID, so ids are stored plus one. */
    uint32_t id = id_map_get(&layouts->by_entry, (uintptr_t)type.addr);
    if (id == NO_ID)
        id = id_map_intern(&layouts->by_entry, (uintptr_t)type.addr,
                           add_new(layouts, files, type) + 1);
    return id - 1;
}

static uint32_t inner_of(struct layouts *layouts, uint32_t id)
{
    struct layout layout = layouts->list.items[id];
    if (layout.inner == NOT_READ) {
        layout.inner =
            entry_type(&layout.type) ? layouts_add(layouts, layout.files, layout.type) : NO_ID;
        layouts->list.items[id].inner = layout.inner;
    }
    return layout.inner;
}

/* False for a virtual base, whose place is known only at run time. */
static bool find_offset(Dwarf_Die *field, Dwarf_Word *offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    *offset = 0;
    if (!dwarf_attr(field, DW_AT_data_member_location, &attribute) ||
        dwarf_formudata(&attribute, offset) == 0)
        return true;
    if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1)
        return false;
    *offset = operations->number;
    return operations->atom == DW_OP_plus_uconst;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool points_to(Dwarf_Die pointer, const Dwarf_Die *type)
{
    return type_peel(&pointer) && dwarf_tag(&pointer) == DW_TAG_pointer_type &&
           entry_type(&pointer) && type_peel(&pointer) && pointer.addr == type->addr;
}

static void read_members(struct layouts *layouts, uint32_t id)
{
    if (layouts->list.items[id].has_members || layouts->list.items[id].facts.kind != LAYOUT_STRUCT)
        return;
    struct layout layout = layouts->list.items[id]; /* The list moves as members are added. */
    Dwarf_Die field;
    for (int end = dwarf_child(&layout.type, &field); !end; end = dwarf_siblingof(&field, &field)) {
        Dwarf_Die type = field;
        Dwarf_Word offset;
        if (!is_field(&field) || !find_offset(&field, &offset) || !entry_type(&type))
            continue;
        uint32_t member = layouts_add(layouts, layout.files, type);
        const struct layout_facts *facts =
            member == NO_ID ? NULL : &layouts->list.items[member].facts;
        if (facts && facts->bytes == 1 && facts->kind == LAYOUT_STRUCT) /* Empty ones overlap. */
            continue;
        layout.facts.is_linked |= points_to(type, &layout.type);
        layout.facts.is_flexible = false;
        if (facts && facts->kind == LAYOUT_ARRAY) {
            int64_t bytes = facts->bytes;
            uint32_t element = inner_of(layouts, member);
            layout.facts.is_flexible =
                element != NO_ID && bytes <= layouts->list.items[element].facts.bytes;
        }
        array_push(&layout.members,
                   (struct member){offset, member, entry_text(&field, DW_AT_name)});
    }
    if (layout.members.count > 0)
        qsort(layout.members.items, layout.members.count, sizeof(struct member), compare_members);
    layout.has_members = true;
    layouts->list.items[id] = layout;
}

struct layout_facts layouts_facts(struct layouts *layouts, uint32_t id)
{
    read_members(layouts, id);
    return layouts->list.items[id].facts;
}

static const struct member *member_at(const struct layout *layout, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = layout->members.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (layout->members.items[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &layout->members.items[low - 1] : NULL;
}

static struct slot find_slot(struct layouts *layouts, uint32_t id, uint64_t offset)
{
    struct slot slot = {SLOT_UNKNOWN, .target = NO_ID};
    bool may_repeat = true;
    for (int step = 0; id != NO_ID && step < ENTRY_MAX_STEPS; step++) {
        read_members(layouts, id);
        const struct layout *layout = &layouts->list.items[id];
        const struct layout_facts *facts = &layout->facts;
        if (facts->kind == LAYOUT_ARRAY) {
            id = inner_of(layouts, id);
            may_repeat = true;
            continue;
        }
        if (offset >= (uint64_t)facts->bytes && !facts->is_flexible) {
            if (!may_repeat)
                break;
            offset %= (uint64_t)facts->bytes;
        }
        if (facts->kind == LAYOUT_SCALAR)
            slot.kind = SLOT_DATA;
        if (facts->kind == LAYOUT_POINTER && offset == 0) {
            slot.kind = SLOT_POINTER;
            slot.target = inner_of(layouts, id);
            break;
        }
        const struct member *member = member_at(layout, offset);
        if (!member)
            break;
        if (member->name && facts->name && !facts->is_library) {
            slot.owner = facts->name;
            slot.member = member->name;
        }
        offset -= member->offset;
        id = member->layout;
        may_repeat = false;
    }
    return slot;
}

struct slot layouts_slot(struct layouts *layouts, uint32_t id, uint64_t offset)
{
    struct remembered_slot *known =
        &layouts->slots[(id * UINT64_C(37) + offset / sizeof(void *)) % REMEMBERED_SLOTS];
    if (id == NO_ID || known->id_plus_one != id + 1 || known->offset != offset)
        *known = (struct remembered_slot){id + 1, offset, find_slot(layouts, id, offset)};
    return known->slot;
}
