#include "analyzer/patching/planner.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/patching/lookup.h"
#include "analyzer/patching/trampoline.h"
#include "analyzer/symbols/dwarf/unit_code.h"
#include "native_calls.h"
#include "operator_forms.h"

enum { CALLS_FOLLOWED = 3, JUMPS_FOLLOWED = 6 };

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

/* One way to spell a well-known allocator. It is there if either sign is. */
static const struct family {
    const char *allocator, *prefix, *signs[2];
    const struct call *calls;
} families[] = {
    {"jemalloc", "", {"mallocx", "mallctl"}, jemalloc_calls},
    {"tcmalloc", "", {"tc_malloc", "tc_free"}, tcmalloc_calls},
    {"mimalloc", "", {"mi_malloc", "mi_free"}, mimalloc_calls},
    {"jemalloc", "je_", {"je_malloc", "je_mallocx"}, jemalloc_calls},
    {"jemalloc", "_rjem_", {"_rjem_malloc", "_rjem_mallocx"}, jemalloc_calls},
};

struct planner {
    struct planning *planning;
    struct module_files *files;
    uint64_t bias;
    struct id_map ranges; /* Of functions, by the hash of their names. */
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

static uint64_t key_of(const char *symbol)
{
    symbol = plain_name(symbol);
    return bytes_hash(0, symbol, strcspn(symbol, "@"));
}

static bool is_spelled(const char *symbol, const char *name)
{
    for (; *name && *symbol == *name; name++)
        symbol++;
    return !*name && (!*symbol || *symbol == '@');
}

static bool is_sign(const char *symbol, const void *unused)
{
    static const char *const own_signs[] = {"malloc", "_Znwm", "_Znam", "__rust_alloc", RUST_SIGN};
    (void)unused;
    symbol = plain_name(symbol);
    for (size_t i = 0; i < sizeof own_signs / sizeof *own_signs; i++)
        if (is_spelled(symbol, own_signs[i]))
            return true;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (is_spelled(symbol, families[i].signs[0]) || is_spelled(symbol, families[i].signs[1]))
            return true;
    return false;
}

bool may_hold_allocator(const struct elf_file *file)
{
    return lookup_first(file, ".dynsym", is_sign, NULL) ||
           lookup_first(file, ".symtab", is_sign, NULL);
}

static const struct numbered_range *find(const struct planner *planner, const char *name)
{
    uint32_t index = id_map_get(&planner->ranges, key_of(name));
    return index == NO_ID ? NULL : &planner->files->symbols.functions.list.items[index];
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

static void add_calls(struct planner *planner, const char *prefix, const struct call *calls,
                      bool is_main)
{
    struct patch_plan *plan = planner->planning->plan;
    for (const struct call *call = calls; call->name; call++) {
        struct patch patch = {.is_main = is_main};
        snprintf(patch.name, sizeof patch.name, "%s%s", prefix, call->name);
        snprintf(patch.shape, sizeof patch.shape, "%s", call->shape);
        const struct numbered_range *function = find(planner, patch.name);
        if (!function)
            continue;
        patch.address = function->start;
        const char *cause = plan->count == MAX_PATCHES
                                ? "is one function too many"
                                : trampoline_build(planner->files, &patch, function->end);
        patch.address += planner->bias;
        if (cause)
            fail(planner, patch.name, cause);
        else
            plan->patches[plan->count++] = patch;
        note_entered(planner, function, JUMPS_FOLLOWED);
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

/* True if the code here calls malloc or its kin, so that its blocks are seen anyway. Code with no
 * symbol is taken for a stub, which ends at its jump. */
static bool leads_to_malloc(const struct planner *planner, uint64_t start, int depth)
{
    const struct numbered_range *function =
        address_ranges_find(&planner->files->symbols.functions, start);
    struct instruction instruction;
    for (uint64_t at = start; at < (function ? function->end : start + 16) &&
                              code_decode(planner->files, at, &instruction);
         at += instruction.size) {
        bool leaves = instruction.target && (!function || instruction.target < function->start ||
                                             instruction.target >= function->end);
        if (instruction.flow != GOES_ON && instruction.operand &&
            is_allocating_import(code_import_at(planner->files, instruction.operand)))
            return true;
        if (leaves && (is_patched(planner, instruction.target) ||
                       (depth > 0 && leads_to_malloc(planner, instruction.target, depth - 1))))
            return true;
        if (!function && instruction.flow == JUMPS)
            break;
    }
    return false;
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

static bool is_exported(const struct planner *planner, const char *name)
{
    return lookup_export(planner->files->binary, name) != 0;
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
    bool is_wrapper = calls != standard_calls && leads_to_malloc(planner, address, CALLS_FOLLOWED);
    if (is_wrapper || (calls == standard_calls && !is_exported(planner, first->name)))
        return;
    add_calls(planner, "", calls, false);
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
        if (leads_to_malloc(planner, function->start, CALLS_FOLLOWED))
            return;
        can_tell = true;
    }
    if (can_tell)
        fail(planner, "__rust_alloc", "was inlined into callers; " RUST_REMEDY);
}

static bool is_present(const struct planner *planner, const struct family *family)
{
    return find(planner, family->signs[0]) || find(planner, family->signs[1]);
}

static void add_allocators(struct planner *planner, enum module_role role)
{
    struct patch_plan *plan = planner->planning->plan;
    uint32_t before = plan->count;
    bool has_malloc =
             find(planner, "malloc") && find(planner, "free") && is_exported(planner, "malloc"),
         has_main = false;
    if (role == ROLE_ALLOCATOR && find(planner, "gnu_get_libc_version")) {
        add_calls(planner, "", standard_calls, true);
        return;
    }
    for (const struct family *family = families;
         family < families + sizeof families / sizeof *families; family++) {
        if (!is_present(planner, family))
            continue;
        bool is_main = has_malloc && !has_main && !family->prefix[0];
        if (is_main || family->prefix[0])
            add_calls(planner, family->prefix, standard_calls, is_main);
        if (is_main) {
            add_calls(planner, "", operators, true);
            add_calls(planner, "", replaced_calls, true);
            snprintf(plan->allocator, sizeof plan->allocator, "%s", family->allocator);
        }
        has_main |= is_main;
        add_calls(planner, family->prefix, family->calls, is_main);
    }
    if (!has_main) {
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

/* For code that cannot be decoded. A static libstdc++ brings an operator new that calls malloc. */
static bool has_one_by_its_names(const struct planner *planner)
{
    bool has_one = is_exported(planner, "malloc") || find(planner, "__rg_alloc") ||
                   (find(planner, "_Znwm") && !find(planner, "_ZSt15get_new_handlerv"));
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        has_one |= is_present(planner, &families[i]);
    return has_one;
}

void plan_patches(struct planning *planning, struct module_files *files, uint64_t bias,
                  enum module_role role)
{
    struct planner planner = {planning, files, .bias = bias};
    struct patch_plan *plan = planning->plan;
    uint32_t before = plan->count;
    struct error error;
    GElf_Ehdr header;
    for (size_t i = 0; i < files->symbols.functions.list.count; i++)
        id_map_intern(&planner.ranges,
                      key_of(files->symbols.names.items[files->symbols.functions.list.items[i].id]),
                      (uint32_t)i);
    if (!files->binary || !gelf_getehdr(files->binary->elf, &header)) {
        snprintf(plan->problem, sizeof plan->problem, "its file cannot be read");
    } else if (has_sanitizer(&planner)) {
        snprintf(plan->problem, sizeof plan->problem,
                 "it is a sanitizer's; rebuild the program without -fsanitize");
    } else if (header.e_machine != EM_X86_64) {
        if (has_one_by_its_names(&planner))
            snprintf(plan->problem, sizeof plan->problem, "that is not supported on aarch64");
    } else if (may_have_any(&planner) && !code_prepare(&error)) {
        snprintf(plan->problem, sizeof plan->problem, "%.150s", error.message);
    } else if (may_have_any(&planner)) {
        add_allocators(&planner, role);
    }
    if (planner.has_failed) {
        plan->count = before;
        if (before == 0)
            plan->allocator[0] = '\0';
    }
    id_map_free(&planner.ranges);
}
