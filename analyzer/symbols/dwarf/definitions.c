#include "analyzer/symbols/dwarf/definitions.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/symbols/dwarf/unit_code.h"

static struct dwarf_children children_of(struct scope_finder *finder, Dwarf_Die *parent)
{
    uint32_t fresh = (uint32_t)finder->lists.count;
    uint32_t id = id_map_intern(&finder->list_by_parent, (uintptr_t)parent->addr, fresh);
    if (id == fresh) {
        struct dwarf_children children = {0};
        Dwarf_Die die;
        for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die))
            array_push(&children.list, die);
        array_push(&finder->lists, children);
    }
    return finder->lists.items[id];
}

void scope_finder_free(struct scope_finder *finder)
{
    for (size_t i = 0; i < finder->lists.count; i++)
        array_free(&finder->lists.items[i].list);
    array_free(&finder->lists);
    id_map_free(&finder->list_by_parent);
}

/* Finds the nearest entry around `die` that is no mere block. False at the top of the unit. */
static bool find_scope(struct scope_finder *finder, Dwarf_Die *die, Dwarf_Die *scope)
{
    Dwarf_Die at;
    bool found = false;
    if (!dwarf_diecu(die, &at, NULL, NULL))
        return false;
    for (int step = 0; step < ENTRY_MAX_STEPS; step++) {
        struct dwarf_children children = children_of(finder, &at);
        size_t low = 0;
        for (size_t high = children.list.count; low < high;) {
            size_t middle = low + (high - low) / 2;
            if (children.list.items[middle].addr <= die->addr)
                low = middle + 1;
            else
                high = middle;
        }
        if (low == 0 || children.list.items[low - 1].addr == die->addr)
            return low > 0 && found;
        at = children.list.items[low - 1];
        if (dwarf_tag(&at) != DW_TAG_lexical_block) {
            *scope = at;
            found = true;
        }
    }
    return false;
}

static Dwarf_Die declaration_of(const Dwarf_Die *start)
{
    Dwarf_Die die = *start;
    for (int step = 0; step < ENTRY_MAX_STEPS && entry_follow(&die);)
        step++;
    return die;
}

static bool is_lambda(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    Dwarf_Die member;
    if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) || entry_text(type, DW_AT_name))
        return false;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        const char *name = entry_text(&member, DW_AT_name);
        if (name && strncmp(name, "operator()", strlen("operator()")) == 0)
            return true;
    }
    return false;
}

static Dwarf_Word position_of(Dwarf_Die *die)
{
    return entry_number(die, DW_AT_decl_line) << 32 | entry_number(die, DW_AT_decl_column);
}

static unsigned count_lambdas_before(Dwarf_Die *scope, Dwarf_Word position, int nesting)
{
    unsigned count = 0;
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end; end = dwarf_siblingof(&die, &die))
        if (dwarf_tag(&die) == DW_TAG_lexical_block && nesting < ENTRY_MAX_STEPS)
            count += count_lambdas_before(&die, position, nesting + 1);
        else
            count += is_lambda(&die) && position_of(&die) < position;
    return count;
}

/* In the demangler's words. Lambdas are numbered within their function, so that a name outlasts a
 * change of lines. `scope` is NULL at the top of the unit. */
static char *own_name(Dwarf_Die *die, Dwarf_Die *scope)
{
    const char *name = entry_text(die, DW_AT_name);
    if (name)
        return xstrdup(name);
    if (dwarf_tag(die) == DW_TAG_namespace)
        return xstrdup("(anonymous namespace)");
    if (!is_lambda(die))
        return xstrdup("{unnamed type}");
    if (!scope || dwarf_tag(scope) != DW_TAG_subprogram)
        return xstrdup("{lambda}");
    return xasprintf("{lambda#%u}", count_lambdas_before(scope, position_of(die), 0) + 1);
}

static bool is_standard_namespace(const char *name)
{
    return name && (strcmp(name, "std") == 0 || strcmp(name, "__gnu_cxx") == 0);
}

static char *scoped_name(struct scope_finder *finder, const Dwarf_Die *function, bool is_whole)
{
    Dwarf_Die entries[ENTRY_MAX_STEPS + 1] = {*function}; /* Innermost first. */
    int count = 0;
    for (bool has_scope = true; has_scope && count < ENTRY_MAX_STEPS; count++) {
        Dwarf_Die declaration = declaration_of(&entries[count]);
        has_scope = find_scope(finder, &declaration, &entries[count + 1]);
    }
    bool is_standard =
        !is_whole && is_standard_namespace(entry_text(&entries[count - 1], DW_AT_name));
    char *name = NULL;
    for (int i = count - 1; i >= 0; i--) {
        char *own = own_name(&entries[i], i + 1 < count ? &entries[i + 1] : NULL);
        char *arguments = is_standard && strncmp(own, "operator<", strlen("operator<")) != 0
                              ? strchr(own, '<')
                              : NULL;
        if (arguments && arguments[1])
            memcpy(arguments, "<>", sizeof "<>");
        name = reconcat(name, name ? name : "", name ? "::" : "", own, NULL);
        free(own);
    }
    return name;
}

static int language_of(const Dwarf_Die *function)
{
    Dwarf_Die declaration = declaration_of(function);
    Dwarf_Die unit;
    return dwarf_diecu(&declaration, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

/* The units that dwz makes have no language. */
static bool may_have_scopes(int language)
{
    return language < 0 || language == DW_LANG_Rust || language == DW_LANG_C_plus_plus ||
           language == DW_LANG_C_plus_plus_03 || language == DW_LANG_C_plus_plus_11 ||
           language == DW_LANG_C_plus_plus_14;
}

/* Mangled, or with dots as in Zig; not a mere alias, such as glibc's "__GI_fopen". */
static bool is_qualified(const char *linkage_name)
{
    return strncmp(linkage_name, "_Z", 2) == 0 || strncmp(linkage_name, "_R", 2) == 0 ||
           strchr(linkage_name, '.');
}

/* Most inlined functions are the C++ library's, once for each set of template arguments. Spelling
 * those out would triple the size of a profile, for frames that views fold away. */
static bool is_standard_symbol(const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0)
        return false;
    const char *scope = symbol + 2 + strspn(symbol + 2, "NKRO");
    return scope[0] == 'S' || strncmp(scope, "9__gnu_cxx", strlen("9__gnu_cxx")) == 0;
}

char *definition_name(struct scope_finder *finder, Dwarf_Die *function)
{
    const char *linkage_name = entry_text(function, DW_AT_linkage_name);
    if (linkage_name && !is_standard_symbol(linkage_name))
        return is_qualified(linkage_name) ? xstrdup(linkage_name) : NULL;
    if (!entry_text(function, DW_AT_name) || !may_have_scopes(language_of(function)))
        return NULL;
    return scoped_name(finder, function, false);
}

char *definition_full_name(struct scope_finder *finder, const Dwarf_Die *entry)
{
    const char *name = entry_text(entry, DW_AT_name);
    return name && !may_have_scopes(language_of(entry)) ? xstrdup(name)
                                                        : scoped_name(finder, entry, true);
}

bool definition_place(struct scope_finder *finder, Dwarf_Die *function, Dwarf_Attribute *file,
                      Dwarf_Word *line)
{
    Dwarf_Attribute external;
    /* Rust's symbols differ in a hash, which its names leave out. */
    if (entry_attribute(function, DW_AT_external, &external) &&
        language_of(function) != DW_LANG_Rust)
        return false;
    Dwarf_Die holder = *function;
    if (!entry_attribute(function, DW_AT_decl_file, file)) { /* gcc places a lambda's type. */
        Dwarf_Die declaration = declaration_of(function);
        if (!dwarf_hasattr(&declaration, DW_AT_artificial) ||
            !find_scope(finder, &declaration, &holder))
            return false;
    }
    *line = entry_number(&holder, DW_AT_decl_line);
    return entry_attribute(&holder, DW_AT_decl_file, file) != NULL;
}
