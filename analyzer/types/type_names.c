#include "analyzer/types/type_names.h"

#include <dwarf.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/model/profile.h"
#include "analyzer/symbols/dwarf/unit_code.h"

struct rewrite {
    const char *from, *to;
};

/* Each starts a word. Where one begins another, the longer comes first. */
static const struct rewrite cxx_spellings[] = {
    {"__cxx11::", ""},
    {"__1::", ""},
    {"__ndk1::", ""},
    {"(anonymous namespace)::", ""},
    {"long long unsigned int", "unsigned long long"},
    {"long long int", "long long"},
    {"long unsigned int", "unsigned long"},
    {"long int", "long"},
    {"short unsigned int", "unsigned short"},
    {"short int", "short"},
    {0},
};

static const struct rewrite cxx_aliases[] = {
    {"std::basic_string<char>", "std::string"},
    {"std::basic_string<wchar_t>", "std::wstring"},
    {"std::basic_string<char16_t>", "std::u16string"},
    {"std::basic_string<char32_t>", "std::u32string"},
    {"std::basic_string_view<char>", "std::string_view"},
    {0},
};

static const char cxx_defaults[] =
    "std::allocator std::less std::hash std::equal_to std::char_traits std::default_delete";
static const char rust_defaults[] = "Global RandomState";

bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (size == length && strncmp(at, word, length) == 0)
            return true;
        at += size;
    }
    return false;
}

/* Returns the comma or the closing bracket that ends the argument, or the end of the text. */
static const char *argument_end(const char *start)
{
    const char *at = start;
    for (int depth = 0; *at; at++) {
        bool closes = strchr(">)]}", *at) && !(*at == '>' && at > start && at[-1] == '-');
        if (depth == 0 && (closes || *at == ','))
            break;
        depth += (strchr("<([{", *at) != NULL) - closes;
    }
    return at;
}

char *name_argument(const char *list, int index)
{
    if (!list || !*list)
        return NULL;
    const char *start = list + 1, *end = argument_end(start);
    for (; index > 0; index--) {
        if (*end != ',')
            return NULL;
        start = end + 1;
        end = argument_end(start);
    }
    start += strspn(start, " ");
    while (end > start && end[-1] == ' ')
        end--;
    return end > start ? xstrndup(start, (size_t)(end - start)) : NULL;
}

/* Rewrites the text in place, which no rewrite makes longer. */
static void rewrite_words(char *text, const struct rewrite *rewrites)
{
    char *out = text;
    for (const char *at = text; *at;) {
        const struct rewrite *each = rewrites;
        bool starts_word = out == text || !text_is_in_word(out[-1]);
        while (each->from && !(starts_word && *at == *each->from &&
                               strncmp(at, each->from, strlen(each->from)) == 0))
            each++;
        if (!each->from) {
            *out++ = *at++;
            continue;
        }
        at += strlen(each->from);
        out = mempcpy(out, each->to, strlen(each->to));
    }
    *out = '\0';
}

/* Also closes the gaps that compilers leave in "> >", "char *" and "char []". */
static void drop_default_arguments(char *text, const char *defaults)
{
    char *out = text;
    for (const char *at = text; *at;) {
        if (at[0] == ',' && at[1] == ' ' && is_listed(defaults, at + 2, strcspn(at + 2, "<,>")))
            at = argument_end(at + 2);
        else if (at[0] == ' ' && (at[1] == '>' || ((at[1] == '*' || starts_with(at, " []")) &&
                                                   out > text && out[-1] != ',')))
            at++;
        else
            *out++ = *at++;
    }
    *out = '\0';
}

char *tidy_cxx_name(const char *name)
{
    char *text = xstrdup(name);
    rewrite_words(text, cxx_spellings);
    drop_default_arguments(text, cxx_defaults);
    rewrite_words(text, cxx_aliases);
    return text;
}

char *tidy_rust_name(const char *name)
{
    char *text = xstrdup(name), *out = text;
    for (const char *at = name; *at;) {
        if (at[0] != ':' || at[1] != ':') {
            *out++ = *at++;
            continue;
        }
        while (out > text && (text_is_in_word(out[-1]) || strchr("{#}", out[-1])))
            out--;
        at += 2;
    }
    *out = '\0';
    drop_default_arguments(text, rust_defaults);
    return text;
}

bool entry_type(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    if (!entry_attribute(entry, DW_AT_type, &attribute))
        return false;
    if (attribute.form == DW_FORM_ref_sup4) /* As in entry_follow. */
        attribute.form = DW_FORM_GNU_ref_alt;
    if (!dwarf_formref_die(&attribute, &type))
        return false;
    *entry = type;
    return true;
}

static bool is_transparent(int tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

bool type_peel(Dwarf_Die *type)
{
    for (int step = 0; is_transparent(dwarf_tag(type)); step++)
        if (step == ENTRY_MAX_STEPS || !entry_type(type))
            return false;
    return true;
}

int64_t type_bytes(Dwarf_Die type)
{
    Dwarf_Word bytes;
    return type_peel(&type) && dwarf_aggregate_size(&type, &bytes) == 0 && bytes < UINT64_C(1) << 48
               ? (int64_t)bytes
               : UNMEASURED;
}

bool template_argument(const Dwarf_Die *entry, const char *name, Dwarf_Die *type)
{
    Dwarf_Die at = *entry;
    for (int step = 0; at.addr && step < ENTRY_MAX_STEPS; step++) {
        for (int end = dwarf_child(&at, type); !end; end = dwarf_siblingof(type, type)) {
            if (dwarf_tag(type) != DW_TAG_template_type_parameter)
                continue;
            const char *own = entry_text(type, DW_AT_name);
            if (!name || (own && strcmp(own, name) == 0))
                return entry_type(type);
        }
        if (!entry_follow(&at))
            break;
    }
    return false;
}

static char *name_at_depth(struct source_index *sources, Dwarf_Die type, int depth)
{
    Dwarf_Die named = {0}, unit;
    for (; is_transparent(dwarf_tag(&type)); depth++) {
        if (dwarf_tag(&type) == DW_TAG_typedef)
            named = type;
        if (depth >= ENTRY_MAX_STEPS || !entry_type(&type))
            return xstrdup("void");
    }
    int tag = dwarf_tag(&type);
    if (entry_text(&type, DW_AT_name)) {
        named = type;
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_array_type) {
        char *inner = depth >= ENTRY_MAX_STEPS ? NULL
                      : entry_type(&type)      ? name_at_depth(sources, type, depth + 1)
                                               : xstrdup("void");
        return inner ? reconcat(inner, inner, tag == DW_TAG_array_type ? "[]" : "*", NULL) : NULL;
    }
    if (!named.addr || !entry_text(&named, DW_AT_name))
        return NULL;
    if (dwarf_diecu(&named, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust)
        return tidy_rust_name(entry_text(&named, DW_AT_name));
    char *full = source_index_full_name(sources, &named), *tidy = tidy_cxx_name(full);
    free(full);
    return tidy;
}

char *type_name(struct source_index *sources, Dwarf_Die type)
{
    return name_at_depth(sources, type, 0);
}
