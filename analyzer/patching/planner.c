#include "analyzer/patching/planner.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/patching/call_graph.h"
#include "analyzer/patching/lookup.h"
#include "analyzer/patching/trampoline.h"
#include "analyzer/symbols/dwarf/unit_code.h"
#include "native_calls.h"
#include "operator_forms.h"

enum { CALLS_FOLLOWED = 3, JUMPS_FOLLOWED = 6, PREFIX_SIZE = 32 };

/* Every Rust program that allocates has this, even if its allocator has been inlined away. */
#define RUST_SIGN "__rust_alloc_error_handler"
#define RUST_REMEDY                                                                                \
    "build with -g and no LTO, and put the #[global_allocator] in a crate of its own"

struct call {
    const char *name, *shape;
};

#define CALL_ROW(name, shape) {#name, shape},
#define FORM_ROW(symbol, kind) {#symbol, (kind) == ANY_DELETE ? "b" : "s"},

static const struct call standard_calls[] = {STANDARD_CALLS(CALL_ROW){0}};
static const struct call operators[] = {OPERATOR_FORMS(FORM_ROW){0}};
static const struct call replaced_calls[] = {REPLACED_CALLS(CALL_ROW){0}};
static const struct call jemalloc_calls[] = {JEMALLOC_CALLS(CALL_ROW){0}};
static const struct call tcmalloc_calls[] = {TCMALLOC_CALLS(CALL_ROW){0}};
static const struct call mimalloc_calls[] = {MIMALLOC_CALLS(CALL_ROW){0}};
static const struct call rust_calls[] = {RUST_CALLS(CALL_ROW){0}};
static const struct call cpython_calls[] = {CPYTHON_CALLS(CALL_ROW){0}};

/* A well-known allocator. Programs borrow its names for other things, so it is there only if a text
 * of its own is too. A build may put a prefix before all its names; the signs are their ends. */
static const struct family {
    const char *allocator, *text;
    struct sign {
        const char *end, *stem; /* The stem is the part of the end that follows the prefix. */
    } signs[5];
    const struct call *calls;
} families[] = {
    {"jemalloc",
     "<jemalloc>",
     {{"mallocx", "mallocx"},
      {"mallctl", "mallctl"},
      {"je_malloc", "malloc"},
      {"jem_malloc", "malloc"}},
     jemalloc_calls},
    {"tcmalloc", "TCMALLOC_TRANSFER_NUM_OBJ", {{"tc_free", "tc_free"}}, tcmalloc_calls},
    {"mimalloc", "reserve_huge_os_pages", {{"mi_free", "mi_free"}}, mimalloc_calls},
};

struct planner {
    struct planning *planning;
    struct module_files *files;
    uint64_t bias;
    struct key_set *keys;       /* Of names, and of their prefixes. */
    struct id_map ranges;       /* Of functions, by the keys of their names. */
    struct id_map shared_names; /* The keys of names that several functions have. */
    bool has_failed;
};

/* Newer versions of Rust put its entry points in a crate of their own. */
static const char *plain_name(const char *symbol)
{
    const char *rust = symbol[0] == '_' && symbol[1] == 'R' && strstr(symbol, "7___rustc")
                           ? strstr(symbol, "___rust_")
                           : NULL;
    return rust ? rust + 1 : symbol;
}

static uint32_t key_of(const struct planner *planner, const char *symbol)
{
    symbol = plain_name(symbol);
    return key_bytes(planner->keys, 0, symbol, strcspn(symbol, "@"));
}

static bool is_spelled(const char *symbol, const char *name)
{
    for (; *name && *symbol == *name; name++)
        symbol++;
    return !*name && (!*symbol || *symbol == '@');
}

/* The length of the prefix with which the symbol is a sign of the family, or -1. */
static int prefix_of_sign(const char *symbol, const struct family *family)
{
    size_t length = strcspn(symbol, "@");
    for (const struct sign *sign = family->signs; sign->end; sign++) {
        size_t end = strlen(sign->end), prefix = length - strlen(sign->stem);
        if (length >= end && prefix < PREFIX_SIZE &&
            memcmp(symbol + length - end, sign->end, end) == 0 &&
            (prefix == 0 || symbol[prefix - 1] == '_'))
            return (int)prefix;
    }
    return -1;
}

static bool is_sign(const char *symbol, const void *unused)
{
    static const char *const own_signs[] = {"malloc",       "_Znwm",   "_Znam",
                                            "__rust_alloc", RUST_SIGN, "_PyObject_MiMalloc"};
    (void)unused;
    symbol = plain_name(symbol);
    for (size_t i = 0; i < sizeof own_signs / sizeof *own_signs; i++)
        if (is_spelled(symbol, own_signs[i]))
            return true;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (prefix_of_sign(symbol, &families[i]) >= 0)
            return true;
    return false;
}

bool may_hold_allocator(const struct elf_file *file)
{
    return lookup_first(file, ".dynsym", is_sign, NULL) ||
           lookup_first(file, ".symtab", is_sign, NULL);
}

bool library_may_hold_allocator(const struct elf_file *file)
{
    return lookup_is_imported(file, "madvise") && may_hold_allocator(file);
}

static const struct numbered_range *find(const struct planner *planner, const char *name)
{
    uint32_t index = id_map_get(&planner->ranges, key_of(planner, name));
    return index == NO_ID ? NULL : &planner->files->symbols.functions.list.items[index];
}

/* Where a static function has the name of a global one, the name means the latter. NULL if that
 * does not settle it. */
static const struct numbered_range *find_global(const struct planner *planner, const char *name)
{
    const struct module_files *files = planner->files;
    for (size_t i = 0; i < files->symbols.functions.list.count; i++) {
        const struct numbered_range *function = &files->symbols.functions.list.items[i];
        if (is_spelled(files->symbols.names.items[function->id], name) &&
            (lookup_export(files->binary, name) == function->start ||
             lookup_is_global(files->binary, name, function->start) ||
             lookup_is_global(files->debug, name, function->start)))
            return function;
    }
    return NULL;
}

static void fail(struct planner *planner, const char *name, const char *cause)
{
    struct patch_plan *plan = planner->planning->plan;
    if (!planner->has_failed)
        snprintf(plan->problem, sizeof plan->problem, "'%.60s' %s", name, cause);
    planner->has_failed = true;
}

static void note_entered(struct planner *planner, const struct numbered_range *function, int depth)
{
    struct address_ranges *entered = &planner->planning->entered;
    for (size_t i = 0; i < entered->list.count; i++)
        if (entered->list.items[i].start == planner->bias + function->start)
            return;
    address_ranges_add(entered, planner->bias + function->start, planner->bias + function->end, 0);
    struct instruction instruction;
    for (uint64_t at = function->start;
         depth > 0 && at < function->end && code_decode(planner->files, at, &instruction);
         at += instruction.size) {
        const struct numbered_range *next =
            instruction.target && instruction.flow != CALLS
                ? address_ranges_find(&planner->files->symbols.functions, instruction.target)
                : NULL;
        if (next && next->start != function->start)
            note_entered(planner, next, depth - 1);
    }
}

static bool is_allocating_import(const char *name)
{
    for (const struct call *call = standard_calls; name && call->name; call++)
        if (strcmp(name, call->name) == 0 && call->shape[0] != 'b')
            return true;
    return false;
}

static bool is_patched(const struct planner *planner, uint64_t address)
{
    const struct patch_plan *plan = planner->planning->plan;
    for (uint32_t i = 0; i < plan->count; i++)
        if (plan->patches[i].address == planner->bias + address)
            return true;
    return false;
}

static bool goes_to_malloc(const struct module_files *files, const struct instruction *branch,
                           const void *planner)
{
    return branch->operand ? is_allocating_import(code_import_at(files, branch->operand))
                           : branch->target && is_patched(planner, branch->target);
}

static bool goes_out_of_sight(const struct module_files *files, const struct instruction *branch,
                              const void *unused)
{
    (void)files, (void)unused;
    return branch->operand || (branch->flow == CALLS && !branch->target);
}

/* The blocks of such code are seen anyway. */
static bool leads_to_malloc(const struct planner *planner, uint64_t start)
{
    return call_graph_leads_to(planner->files, start, CALLS_FOLLOWED, goes_to_malloc, planner);
}

static bool is_exported(const struct planner *planner, const char *name)
{
    return lookup_export(planner->files->binary, name) != 0;
}

static const struct numbered_range *find_prefixed(const struct planner *planner, const char *prefix,
                                                  const char *name)
{
    char whole[sizeof((struct patch *)0)->name];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return find(planner, whole);
}

/* Compilers reduce a twin to a jump, too short to patch, which leads to the patched one anyway. */
static bool only_jumps_to_twin(const struct planner *planner, uint64_t address, const char *prefix,
                               const struct call *calls, const char *shape)
{
    struct instruction first;
    if (!code_decode(planner->files, address, &first) || first.flow != JUMPS)
        return false;
    for (const struct call *call = calls; call->name; call++) {
        const struct numbered_range *twin = find_prefixed(planner, prefix, call->name);
        if (twin && twin->start == first.target && strcmp(call->shape, shape) == 0)
            return true;
    }
    return false;
}

enum origin { OWN, WELL_KNOWN, MAIN };

/* A program may have a static function of its own under a name that C does not reserve, such as
 * vfree. One that stands in for libc's is exported, or is an alias of the allocator's. */
static bool may_be_borrowed(const struct planner *planner, const struct call *calls,
                            const struct patch *patch, enum origin origin)
{
    bool is_unsure = calls == replaced_calls ||
                     (calls == standard_calls && origin == OWN && !strstr(patch->name, "_sized"));
    return is_unsure && !is_exported(planner, patch->name) && !is_patched(planner, patch->address);
}

static void add_calls(struct planner *planner, const char *prefix, const struct call *calls,
                      enum origin origin)
{
    struct patch_plan *plan = planner->planning->plan;
    for (const struct call *call = calls; call->name; call++) {
        struct patch patch = {.is_main = origin == MAIN};
        snprintf(patch.name, sizeof patch.name, "%s%s", prefix, call->name);
        snprintf(patch.shape, sizeof patch.shape, "%s", call->shape);
        const struct numbered_range *function = find(planner, patch.name);
        if (!function)
            continue;
        if (id_map_get(&planner->shared_names, key_of(planner, patch.name)) != NO_ID &&
            !(function = find_global(planner, patch.name))) {
            fail(planner, patch.name, "is the name of several functions");
            continue;
        }
        patch.address = function->start;
        if (may_be_borrowed(planner, calls, &patch, origin))
            continue;
        const char *cause = plan->count == MAX_PATCHES
                                ? "is one function too many"
                                : trampoline_build(planner->files, &patch, function->end);
        patch.follows_abi = !cause && origin != OWN &&
                            call_graph_leads_to(planner->files, patch.address, CALLS_FOLLOWED,
                                                goes_out_of_sight, NULL);
        patch.address += planner->bias;
        if (!cause)
            plan->patches[plan->count++] = patch;
        else if (!only_jumps_to_twin(planner, function->start, prefix, calls, call->shape))
            fail(planner, patch.name, cause);
        note_entered(planner, function, JUMPS_FOLLOWED);
    }
}

static bool is_among(const char *name, const void *calls)
{
    if (calls == operators)
        return strncmp(name, "operator new", strlen("operator new")) == 0 ||
               strncmp(name, "operator delete", strlen("operator delete")) == 0;
    for (const struct call *call = calls; call->name; call++)
        if (strcmp(name, call->name) == 0)
            return true;
    return false;
}

/* Placement new is inlined everywhere, so an inlined operator counts only if it is ours. */
static bool has_inlined_copy(struct planner *planner, const struct call *calls)
{
    struct address_ranges copies = {0};
    if (planner->files->sources)
        source_index_list_inlined(planner->files->sources, is_among, calls, &copies);
    struct source_locations places = {0};
    bool has_copy = false;
    for (size_t i = 0; !has_copy && i < copies.list.count; i++) {
        const struct numbered_range *host =
            address_ranges_find(&planner->files->symbols.functions, copies.list.items[i].start);
        if (host && is_patched(planner, host->start))
            continue;
        module_files_find(planner->files, copies.list.items[i].start, &places);
        for (size_t p = 0; p + 1 < places.list.count; p++) {
            const char *symbol = entry_text(&places.list.items[p].entry, DW_AT_linkage_name);
            has_copy |=
                calls != operators ||
                (symbol && find(planner, symbol) && strncmp(symbol, "_Z", 2) == 0 &&
                 strchr("nd", symbol[2]) && !strstr(symbol, "mPv") && !strstr(symbol, "PvS_"));
        }
    }
    array_free(&places.list);
    address_ranges_free(&copies);
    return has_copy;
}

/* The compiler's clones are named "malloc.constprop.0" and the like, and take other arguments. */
static bool has_clone(const struct planner *planner, const struct call *calls)
{
    const struct symbol_table *symbols = &planner->files->symbols;
    for (size_t i = 0; i < symbols->names.count; i++) {
        const char *name = symbols->names.items[i], *dot = strchr(name, '.');
        for (const struct call *call = calls;
             dot && (strstr(dot, ".constprop") || strstr(dot, ".isra")) && call->name; call++)
            if (strlen(call->name) == (size_t)(dot - name) &&
                strncmp(name, call->name, strlen(call->name)) == 0)
                return true;
    }
    return false;
}

static bool has_debug_information(struct planner *planner, uint64_t address)
{
    struct source_locations places = {0};
    if (planner->files->sources)
        source_index_find(planner->files->sources, address, &places);
    bool has_any = places.list.count > 0;
    array_free(&places.list);
    return has_any;
}

/* Those versions also compile the entry points together with the program's own code. */
static bool is_of_newer_rust(const struct planner *planner, const char *name)
{
    const char *symbol = planner->files->symbols.names.items[find(planner, name)->id];
    return plain_name(symbol) != symbol;
}

/* An allocator that the program's authors wrote, and so may have been compiled with its callers. */
static void add_own(struct planner *planner, const struct call *calls)
{
    const struct call *first = calls;
    while (first->name && (!find(planner, first->name) || first->shape[0] == 'b'))
        first++;
    if (!first->name)
        return;
    uint64_t address = find(planner, first->name)->start;
    bool is_wrapper = calls != standard_calls && leads_to_malloc(planner, address);
    if (is_wrapper || (calls == standard_calls && !is_exported(planner, first->name)))
        return;
    add_calls(planner, "", calls, OWN);
    bool is_inlined = has_clone(planner, calls) || has_inlined_copy(planner, calls) ||
                      (calls == operators && !planner->files->sources &&
                       !code_is_called(planner->files, address));
    if (is_inlined && calls == rust_calls)
        fail(planner, first->name, "was inlined into callers; " RUST_REMEDY);
    else if (is_inlined)
        fail(planner, first->name,
             "or its kin was inlined into callers; mark them noinline, or give them a file of "
             "their own");
    else if (is_of_newer_rust(planner, first->name) && !has_debug_information(planner, address))
        fail(planner, first->name, "may have been inlined into callers; " RUST_REMEDY);
}

/* Link-time optimisation leaves no entry points. The function by which a Vec grows is never
 * inlined, and shows whether malloc is behind them. */
static void check_rust_without_entries(struct planner *planner)
{
    const struct symbol_table *symbols = &planner->files->symbols;
    bool can_tell = false;
    for (size_t i = 0; i < symbols->functions.list.count; i++) {
        const struct numbered_range *function = &symbols->functions.list.items[i];
        const char *name = symbols->names.items[function->id];
        if (!strstr(name, "7raw_vec") || !strstr(name, "11finish_grow"))
            continue;
        if (leads_to_malloc(planner, function->start))
            return;
        can_tell = true;
    }
    if (can_tell)
        fail(planner, "__rust_alloc", "was inlined into callers; " RUST_REMEDY);
}

/* An allocator also maps memory outside its patched calls, as in its constructor. That is told from
 * the mappings of the code around it by the function that calls mmap: one that `start` leads to. */
static void find_mappers(struct planner *planner, uint64_t start)
{
    struct patch_plan *plan = planner->planning->plan;
    struct address_ranges found = {0};
    call_graph_find_mappers(planner->files, start, &found);
    for (size_t i = 0; i < found.list.count && plan->mapper_count < MAX_MAPPERS; i++)
        plan->mappers[plan->mapper_count++] = (struct address_range){
            planner->bias + found.list.items[i].start, planner->bias + found.list.items[i].end};
    address_ranges_free(&found);
}

/* Functions with a prefix, beside those with none, are wrappers or strangers. Only of jemalloc are
 * there two copies in one file at times, and the second must then show more of its interface. */
static bool is_prefix_of(const struct planner *planner, const struct family *family,
                         const char *prefix)
{
    if (family->calls != jemalloc_calls)
        return !prefix[0] || !find(planner, family->signs[0].stem);
    if (prefix[0] && (find(planner, "mallocx") || find(planner, "mallctl")))
        return find_prefixed(planner, prefix, "sdallocx") &&
               find_prefixed(planner, prefix, "rallocx");
    return find_prefixed(planner, prefix, "sdallocx") ||
           find_prefixed(planner, prefix, "dallocx") ||
           ((!prefix[0] || strstr(prefix, "je")) && find_prefixed(planner, prefix, "free"));
}

/* If it cannot be patched, its blocks only seem to live on, which is no reason to give up the rest.
 */
static void add_heap_call(struct planner *planner, const char *name, enum heap_call_kind kind,
                          const char *helper_name)
{
    struct patch_plan *plan = planner->planning->plan;
    const struct numbered_range *function = find(planner, name),
                                *helper = find(planner, helper_name),
                                *control = find(planner, "mallctl");
    if (!function || !helper || (kind != DESTROY_HEAP && !control) || plan->count == MAX_PATCHES)
        return;
    struct patch patch = {.address = function->start,
                          .heap_call_kind = kind,
                          .to_helper = (int32_t)(helper->start - function->start),
                          .to_control = control ? (int32_t)(control->start - function->start) : 0};
    snprintf(patch.name, sizeof patch.name, "%s", name);
    if (trampoline_build(planner->files, &patch, function->end))
        return;
    patch.is_main = plan->count > 0 && plan->patches[plan->count - 1].is_main;
    patch.address += planner->bias;
    plan->patches[plan->count++] = patch;
    note_entered(planner, function, JUMPS_FOLLOWED);
}

static void add_family(struct planner *planner, const struct family *family, const char *prefix,
                       enum origin origin)
{
    struct patch_plan *plan = planner->planning->plan;
    uint32_t first = plan->count;
    /* Beside a main allocator, the plain standard names are that one's. */
    bool has_standard_names =
        prefix[0] ? family->calls == jemalloc_calls
                  : origin == MAIN || (find(planner, "malloc") && !plan->allocator[0]);
    if (has_standard_names)
        add_calls(planner, prefix, standard_calls, origin);
    add_calls(planner, prefix, family->calls, origin);
    for (uint32_t i = first; i < plan->count; i++) {
        if (strchr(plan->patches[i].shape, 's') && plan->patches[i].shape[0] != '!') {
            find_mappers(planner, plan->patches[i].address - planner->bias);
            break;
        }
    }
    if (family->calls == mimalloc_calls && !prefix[0])
        add_heap_call(planner, "mi_heap_destroy", DESTROY_HEAP, "mi_heap_visit_blocks");
    /* jemalloc cannot safely be asked about the blocks of another allocator. */
    if (family->calls == jemalloc_calls && origin == MAIN) {
        add_heap_call(planner, "mallctl", CONTROL_BY_NAME, "mallctlnametomib");
        add_heap_call(planner, "mallctlbymib", CONTROL_BY_MIB, "mallctlnametomib");
    }
    if (origin == MAIN) {
        add_calls(planner, "", operators, origin);
        add_calls(planner, "", replaced_calls, origin);
        snprintf(plan->allocator, sizeof plan->allocator, "%s", family->allocator);
    }
}

/* Adds each copy of the allocator that the file has. True if one is the program's malloc. */
static bool add_copies(struct planner *planner, const struct family *family, bool may_be_main)
{
    const struct symbol_table *symbols = &planner->files->symbols;
    struct id_map seen = {0};
    bool has_main = false;
    for (size_t i = 0; i < symbols->names.count; i++) {
        const char *name = symbols->names.items[i];
        int length = prefix_of_sign(name, family);
        if (length < 0 || id_map_intern(&seen, key_bytes(planner->keys, 0, name, (size_t)length),
                                        (uint32_t)i) != i)
            continue;
        char prefix[PREFIX_SIZE];
        snprintf(prefix, sizeof prefix, "%.*s", length, name);
        if (!is_prefix_of(planner, family, prefix) || !code_has_text(planner->files, family->text))
            continue;
        has_main |= may_be_main && !length;
        add_family(planner, family, prefix, may_be_main && !length ? MAIN : WELL_KNOWN);
    }
    id_map_free(&seen);
    return has_main;
}

/* A build with the GIL uses mimalloc only on request, so a failure there is not held against it. */
static void add_cpython(struct planner *planner)
{
    struct patch_plan *plan = planner->planning->plan;
    uint32_t before = plan->count;
    find_mappers(planner, find(planner, "_PyObject_MiMalloc")->start);
    if (planner->planning->hooks_python || planner->has_failed)
        return;
    if (planner->planning->is_attaching && find(planner, "_Py_DecRefShared")) {
        snprintf(plan->problem, sizeof plan->problem,
                 "that is CPython's mimalloc; attach with --python=yes");
        return;
    }
    add_calls(planner, "", cpython_calls, WELL_KNOWN);
    if (planner->has_failed && !find(planner, "_Py_DecRefShared")) {
        planner->has_failed = false;
        plan->problem[0] = '\0';
        plan->count = before;
    }
}

static void add_allocators(struct planner *planner, enum module_role role)
{
    struct patch_plan *plan = planner->planning->plan;
    uint32_t before = plan->count;
    bool has_malloc = role != ROLE_LIBRARY && find(planner, "malloc") && find(planner, "free") &&
                      is_exported(planner, "malloc"),
         is_cpython = find(planner, "_PyObject_MiMalloc") != NULL, has_main = false;
    if (role == ROLE_ALLOCATOR && find(planner, "gnu_get_libc_version")) {
        add_calls(planner, "", standard_calls, MAIN);
        return;
    }
    for (const struct family *family = families;
         family < families + sizeof families / sizeof *families; family++)
        if (!is_cpython || family->calls != mimalloc_calls)
            has_main |= add_copies(planner, family, has_malloc && !has_main);
    if (is_cpython)
        add_cpython(planner);
    if (!has_main && role != ROLE_LIBRARY) {
        add_own(planner, standard_calls);
        add_own(planner, operators);
    }
    if (plan->count > before || role != ROLE_PROGRAM)
        return;
    if (find(planner, "__rust_alloc"))
        add_own(planner, rust_calls);
    else if (find(planner, RUST_SIGN))
        check_rust_without_entries(planner);
}

static bool may_have_any(const struct planner *planner)
{
    const struct symbol_table *symbols = &planner->files->symbols;
    for (size_t i = 0; i < symbols->names.count; i++)
        if (is_sign(symbols->names.items[i], NULL))
            return true;
    return false;
}

/* One that is linked statically shows only in the symbol table. */
static bool has_sanitizer(const struct planner *planner)
{
    return find(planner, "__sanitizer_get_allocated_size") != NULL;
}

static void index_names(struct planner *planner)
{
    const struct module_files *files = planner->files;
    const struct numbered_range *functions = files->symbols.functions.list.items;
    for (uint32_t i = 0; i < files->symbols.functions.list.count; i++) {
        const char *name = files->symbols.names.items[functions[i].id];
        uint32_t first = id_map_intern(&planner->ranges, key_of(planner, name), i);
        if (functions[first].start != functions[i].start)
            id_map_intern(&planner->shared_names, key_of(planner, name), i);
    }
}

void plan_patches(struct planning *planning, struct module_files *files, uint64_t bias,
                  enum module_role role)
{
    struct planner planner = {planning, files, .bias = bias};
    struct key_set keys = {0};
    planner.keys = &keys;
    struct patch_plan *plan = planning->plan;
    uint32_t before = plan->count;
    uint32_t mappers_before = plan->mapper_count;
    struct error error;
    index_names(&planner);
    if (!files->binary) {
        snprintf(plan->problem, sizeof plan->problem, "its file cannot be read");
    } else if (has_sanitizer(&planner)) {
        snprintf(plan->problem, sizeof plan->problem,
                 "it is a sanitizer's; rebuild the program without -fsanitize");
    } else if (may_have_any(&planner) && code_is_x86_64(files) && !code_prepare(&error)) {
        snprintf(plan->problem, sizeof plan->problem, "%.150s", error.message);
    } else if (may_have_any(&planner)) {
        add_allocators(&planner, role);
    }
    if (planner.has_failed) {
        plan->count = before;
        plan->mapper_count = mappers_before;
        if (before == 0)
            plan->allocator[0] = '\0';
    }
    id_map_free(&planner.ranges);
    key_set_free(&keys);
    id_map_free(&planner.shared_names);
}
