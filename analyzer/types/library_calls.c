#include "analyzer/types/library_calls.h"

#include <dwarf.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/symbols/dwarf/unit_code.h"
#include "analyzer/symbols/symbol_table.h"
#include "analyzer/types/type_names.h"

/* Takes over the text. */
static const char *keep(struct text_set *texts, char *text)
{
    const char *kept = text_set_add(texts, text);
    free(text);
    return kept;
}

/* Takes over both. NULL unless both are there. */
static char *join_arguments(char *first, char *second)
{
    char *both = first && second ? concat(first, ", ", second, NULL) : NULL;
    free(first);
    free(second);
    return both;
}

/* libstdc++ and libc++. */

static const char cxx_allocators[] = "allocator new_allocator __new_allocator";
static const char cxx_plumbing[] =
    "allocator_traits __alloc_traits __libcpp_allocate __libcpp_operator_new __allocate_at_least "
    "__allocate_guarded __allocate_guarded_obj __allocation_guard __split_buffer _Hashtable_alloc "
    "_AllocNode _ReuseOrAllocNode _NodeBuilder";

/* A class, and how many of its leading template arguments name its contents. */
static const struct {
    const char *classes, *container;
    enum family family;
    int arguments;
} cxx_containers[] = {
    {"vector _Vector_base __vector_base", "std::vector", FAMILY_VECTOR, 1},
    {"_Bvector_base", "std::vector<bool>", FAMILY_NONE, 0},
    {"deque _Deque_base __deque_base", "std::deque", FAMILY_DEQUE, 1},
    {"list _List_base __list_imp", "std::list", FAMILY_LIST, 1},
    {"forward_list _Fwd_list_base __forward_list_base", "std::forward_list", FAMILY_LIST, 1},
    {"map", "std::map", FAMILY_TREE, 2},
    {"multimap", "std::multimap", FAMILY_TREE, 2},
    {"set", "std::set", FAMILY_TREE, 1},
    {"multiset", "std::multiset", FAMILY_TREE, 1},
    {"unordered_map", "std::unordered_map", FAMILY_HASH, 2},
    {"unordered_multimap", "std::unordered_multimap", FAMILY_HASH, 2},
    {"unordered_set", "std::unordered_set", FAMILY_HASH, 1},
    {"unordered_multiset", "std::unordered_multiset", FAMILY_HASH, 1},
    {"make_shared allocate_shared __shared_ptr shared_ptr", "std::shared_ptr", FAMILY_SHARED, 1},
};

/* The first part of a function's name that has template arguments, or else the last part. */
struct owner {
    const char *name;
    size_t length;
    const char *arguments; /* At the '<'; or NULL. */
    const char *function;  /* The last part of the name, or a piece of an argument after it. */
};

static struct owner owner_of(const char *function)
{
    const char *end = function + strcspn(function, "<"), *name = end;
    while (name > function && name[-1] != ':')
        name--;
    for (int depth = 0; *end; end++) {
        depth += (*end == '<') - (*end == '>');
        if (depth == 0)
            break;
    }
    size_t length = strcspn(name, "<[");
    return (struct owner){name, length, strchr(name, '<'),
                          starts_with(end, ">::") ? end + strlen(">::") : name};
}

static bool owner_is(struct owner owner, const char *classes)
{
    return is_listed(classes, owner.name, owner.length);
}

static bool function_has(struct owner owner, const char *word)
{
    return memmem(owner.function, strcspn(owner.function, "<"), word, strlen(word)) != NULL;
}

/* libstdc++ has <Key, Value, ...>, where a set's value is its key, and a map's is a pair. libc++
 * has <Value, ...>, where a map's value is a class of its own. */
static char *keyed_arguments(struct owner owner, bool *is_map)
{
    char *first = name_argument(owner.arguments, 0), *second = name_argument(owner.arguments, 1);
    bool is_libcxx = owner.name[1] == '_';
    *is_map = first && second &&
              (is_libcxx ? starts_with(first, "std::__value_type<") ||
                               starts_with(first, "std::__hash_value_type<")
                         : strcmp(first, second) != 0);
    if (*is_map) {
        const char *pair = strchr(is_libcxx ? first : second, '<');
        char *both = join_arguments(is_libcxx ? name_argument(pair, 0) : xstrdup(first),
                                    name_argument(pair, 1));
        free(first);
        first = both;
    }
    free(second);
    return first;
}

/* One class serves a map and a multimap, but has separate functions to insert with. */
static struct library_call describe_keyed(struct owner owner, enum family family,
                                          struct text_set *texts)
{
    bool is_map, is_unique = function_has(owner, "_unique");
    bool is_multi = function_has(owner, "_multi") || function_has(owner, "_equal");
    const char *arguments = keep(texts, keyed_arguments(owner, &is_map));
    char *container = concat("std::", family == FAMILY_HASH ? "unordered_" : "",
                             is_unique  ? ""
                             : is_multi ? "multi"
                                        : "[multi]",
                             is_map ? "map" : "set", NULL);
    return (struct library_call){.role = CALL_CONTAINER,
                                 family,
                                 keep(texts, container),
                                 arguments,
                                 .is_vague = !is_unique && !is_multi};
}

static struct library_call describe_container(struct owner owner, const char *function,
                                              struct text_set *texts)
{
    if (owner_is(owner, "_Rb_tree __tree"))
        return describe_keyed(owner, FAMILY_TREE, texts);
    if (owner_is(owner, "_Hashtable _Map_base _Insert_base _Insert _Rehash_base __hash_table"))
        return describe_keyed(owner, FAMILY_HASH, texts);
    if (owner_is(owner, "__shared_count"))
        return (struct library_call){.role = CALL_PLUMBING};
    /* The common strings have lost their arguments by now: "std::string::append". */
    const char *name = function + strlen("std::");
    if (is_listed("string wstring u16string u32string", name, strcspn(name, ":")))
        return (struct library_call){
            .role = CALL_CONTAINER,
            FAMILY_STRING,
            keep(texts, xstrndup(function, strlen("std::") + strcspn(name, ":")))};
    for (size_t i = 0; i < sizeof cxx_containers / sizeof *cxx_containers; i++) {
        if (!owner_is(owner, cxx_containers[i].classes) || !owner.arguments)
            continue;
        char *arguments = cxx_containers[i].arguments ? name_argument(owner.arguments, 0) : NULL;
        if (cxx_containers[i].arguments == 2)
            arguments = join_arguments(arguments, name_argument(owner.arguments, 1));
        return (struct library_call){.role = CALL_CONTAINER,
                                     cxx_containers[i].family,
                                     text_set_add(texts, cxx_containers[i].container),
                                     keep(texts, arguments)};
    }
    return (struct library_call){.role = CALL_LIBRARY};
}

static struct library_call describe_standard(const char *function, const Dwarf_Die *entry,
                                             struct text_set *texts)
{
    struct owner owner = owner_of(function);
    Dwarf_Die element = *entry;
    if (owner_is(owner, cxx_allocators) && function_has(owner, "allocate")) {
        if (!entry->addr || !entry_type(&element) || !type_peel(&element) ||
            dwarf_tag(&element) != DW_TAG_pointer_type || !entry_type(&element))
            element = (Dwarf_Die){0};
        return (struct library_call){.role = CALL_ALLOCATOR,
                                     .element = element,
                                     .arguments = keep(texts, name_argument(owner.arguments, 0))};
    }
    if (owner_is(owner, cxx_plumbing))
        return (struct library_call){.role = CALL_PLUMBING};
    if (owner_is(owner, "make_unique make_unique_for_overwrite")) {
        if (!template_argument(entry, NULL, &element))
            element = (Dwarf_Die){0};
        return (struct library_call){.role = CALL_CREATOR,
                                     .element = element,
                                     .arguments = keep(texts, name_argument(owner.arguments, 0))};
    }
    if (owner_is(owner, "_Base_manager __value_func"))
        return (struct library_call){.role = CALL_CREATOR,
                                     .container = text_set_add(texts, "std::function")};
    return describe_container(owner, function, texts);
}

static bool is_standard_name(const char *name)
{
    return starts_with(name, "std::") || starts_with(name, "__gnu_cxx::");
}

/* Without parameters or a return type. At -g1, and without DWARF, only the symbol has the scopes.
 */
static char *full_cxx_name(struct source_index *sources, struct source_location *place)
{
    char *name = place->entry.addr ? source_index_full_name(sources, &place->entry) : NULL;
    if (name && is_standard_name(name) && !strstr(name, "{unnamed type}"))
        return name;
    const char *symbol = place->entry.addr ? entry_text(&place->entry, DW_AT_linkage_name) : NULL;
    symbol = symbol ? symbol : place->function;
    char *stem = symbol ? xstrndup(symbol, strcspn(symbol, "@.")) : NULL;
    char *demangled = stem ? cplus_demangle_v3(stem, DMGL_ANSI | DMGL_VERBOSE) : NULL;
    free(name);
    if (!demangled)
        return stem;
    free(stem);
    return demangled;
}

struct library_call describe_cxx_call(struct source_index *sources, struct source_location *place,
                                      struct text_set *texts)
{
    char *full = full_cxx_name(sources, place);
    struct library_call call = {.role = CALL_FOREIGN};
    if (full && starts_with(full, "operator new")) {
        call.role = CALL_PLUMBING;
    } else if (full && is_standard_name(full)) {
        char *function = tidy_cxx_name(full);
        call = describe_standard(function, &place->entry, texts);
        free(function);
    }
    free(full);
    return call;
}

/* Rust. Its symbols leave generic arguments out, so those come from DWARF's template parameters. */

/* The first row whose path begins the function's name decides. */
static const struct {
    const char *path, *container;
    enum call_role role;
    enum family family;
} rust_modules[] = {
    {"alloc::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"std::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"core::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"std::sys::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"std::sys::unix::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"std::sys::pal::unix::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"hashbrown::raw::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"allocator_api2::stable::alloc::", NULL, CALL_PLUMBING, FAMILY_NONE},
    {"alloc::raw_vec::", "Vec", CALL_CONTAINER, FAMILY_VECTOR},
    {"alloc::vec::", "Vec", CALL_CONTAINER, FAMILY_VECTOR},
    {"alloc::slice::", "Vec", CALL_CONTAINER, FAMILY_VECTOR},
    {"alloc::collections::vec_deque::", "VecDeque", CALL_CONTAINER, FAMILY_VECTOR},
    {"alloc::collections::binary_heap::", "BinaryHeap", CALL_CONTAINER, FAMILY_VECTOR},
    {"alloc::string::", "String", CALL_CONTAINER, FAMILY_STRING},
    {"alloc::str::", "String", CALL_CONTAINER, FAMILY_STRING},
    {"hashbrown::", "HashMap", CALL_CONTAINER, FAMILY_HASH},
    {"std::collections::hash::", "HashMap", CALL_CONTAINER, FAMILY_HASH},
    {"alloc::boxed::", "Box", CALL_CREATOR, FAMILY_NONE},
    {"alloc::", NULL, CALL_LIBRARY, FAMILY_NONE},
    {"core::", NULL, CALL_LIBRARY, FAMILY_NONE},
    {"std::", NULL, CALL_LIBRARY, FAMILY_NONE},
};

/* What other containers keep in boxes, by the type's name with its path. */
static const struct {
    const char *start, *container;
} rust_boxed[] = {
    {"alloc::rc::RcBox<", "Rc"},
    {"alloc::rc::RcInner<", "Rc"},
    {"alloc::sync::ArcInner<", "Arc"},
    {"alloc::collections::linked_list::Node<", "LinkedList"},
    {"alloc::collections::btree::node::LeafNode<", "BTreeMap"},
    {"alloc::collections::btree::node::InternalNode<", "BTreeMap"},
};

static char *rust_argument(struct source_index *sources, const Dwarf_Die *entry, const char *name)
{
    Dwarf_Die type;
    return template_argument(entry, name, &type) ? type_name(sources, type) : NULL;
}

/* A set is a map to nothing. Takes over the key and the value. */
static void name_rust_map(struct library_call *call, const char *map, const char *set, char *key,
                          char *value, struct text_set *texts)
{
    bool is_set = value && is_listed("() SetValZST", value, strlen(value));
    call->container = text_set_add(texts, is_set ? set : map);
    call->arguments = keep(texts, is_set ? key : join_arguments(key, value));
    if (is_set)
        free(value);
}

static void describe_rust_table(struct library_call *call, const char *function,
                                struct source_index *sources, const Dwarf_Die *entry,
                                struct text_set *texts)
{
    char *item = rust_argument(sources, entry, "T");
    if (item && strstr(function, "::set::"))
        name_rust_map(call, "HashMap", "HashSet", xstrdup(item), xstrdup("()"), texts);
    else if (item && *item == '(' && starts_with(function, "hashbrown::raw::"))
        name_rust_map(call, "HashMap", "HashSet", name_argument(item, 0), name_argument(item, 1),
                      texts);
    else
        name_rust_map(call, "HashMap", "HashSet", rust_argument(sources, entry, "K"),
                      rust_argument(sources, entry, "V"), texts);
    free(item);
}

static void describe_rust_box(struct library_call *call, struct source_index *sources,
                              struct text_set *texts)
{
    char *full = source_index_full_name(sources, &call->element);
    const char *list = strchr(call->arguments, '<');
    for (size_t i = 0; i < sizeof rust_boxed / sizeof *rust_boxed; i++) {
        if (!starts_with(full, rust_boxed[i].start))
            continue;
        call->container = text_set_add(texts, rust_boxed[i].container);
        call->arguments = keep(texts, name_argument(list, 0));
        if (strcmp(call->container, "BTreeMap") == 0)
            name_rust_map(call, "BTreeMap", "BTreeSet", name_argument(list, 0),
                          name_argument(list, 1), texts);
    }
    free(full);
}

struct library_call describe_rust_call(struct source_index *sources, struct source_location *place,
                                       struct text_set *texts)
{
    if (!place->entry.addr) { /* A copy that came with the toolchain may lack DWARF. */
        char *name = place->function ? demangle(place->function, false) : NULL;
        bool is_plumbing = name && starts_with(name + (*name == '<'), "alloc::raw_vec::");
        free(name);
        return (struct library_call){.role = is_plumbing ? CALL_PLUMBING : CALL_FOREIGN};
    }
    const char *bare = entry_text(&place->entry, DW_AT_name);
    if (bare && (starts_with(bare, "__rdl_") || starts_with(bare, "__rust_") ||
                 starts_with(bare, "__rg_") || starts_with(bare, "box_new_uninit")))
        return (struct library_call){.role = CALL_PLUMBING};
    char *function = source_index_full_name(sources, &place->entry);
    struct library_call call = {.role = CALL_FOREIGN};
    for (size_t i = 0; !call.role && i < sizeof rust_modules / sizeof *rust_modules; i++)
        if (starts_with(function, rust_modules[i].path))
            call = (struct library_call){.role = rust_modules[i].role,
                                         rust_modules[i].family,
                                         text_set_add(texts, rust_modules[i].container)};
    if (call.family == FAMILY_HASH) {
        describe_rust_table(&call, function, sources, &place->entry, texts);
    } else if (call.family == FAMILY_VECTOR || call.role == CALL_CREATOR) {
        if (template_argument(&place->entry, "T", &call.element))
            call.arguments = keep(texts, type_name(sources, call.element));
        else
            call.element = (Dwarf_Die){0};
    }
    if (!call.arguments && starts_with(function, "alloc::raw_vec::"))
        call = (struct library_call){.role = CALL_PLUMBING};
    if (call.role == CALL_CREATOR && !(call.arguments && bare && strstr(bare, "new")))
        call = (struct library_call){.role = CALL_LIBRARY};
    if (call.role == CALL_CREATOR)
        describe_rust_box(&call, sources, texts);
    free(function);
    return call;
}
