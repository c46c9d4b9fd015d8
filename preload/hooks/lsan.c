/* LeakSanitizer's interface. Programs probe for these names to learn whether leaks are checked, so
 * the library exports them in disguise, and takes that off only under --leak-check. */
#include <errno.h>
#include <string.h>

#include "common/elf_inspect.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/seccomp.h"
#include "preload/os/treap.h"
#include "preload/process/feature.h"
#include "preload/process/guard.h"
#include "preload/process/inspection.h"
#include "preload/regions/regions.h"
#include "preload/store/plan.h"
#include "preload/unwind/frames.h"

/* The two prefixes have one GNU hash, so the loader's table holds for either. */
#define PREFIX "__lsan_"
#define DISGUISE "__mRan_"
#define DISGUISED(type, name, parameters)                                                          \
    EXPORT type lsan_##name parameters __asm__(DISGUISE #name);                                    \
    type lsan_##name parameters

struct entry {
    struct treap_node node;
    struct excuse excuse;
    struct entry *next_spare;
    unsigned slack; /* An ignored block may truly start this much after its key. */
};

/* Under the lock. */
static struct treap_node *ignored_blocks, *root_regions;
static struct excuse *newest_excuse;
static struct entry *spare_entries;

static _Thread_local unsigned disabled_depth;

static struct entry *find(struct treap_node *tree, uintptr_t key)
{
    struct entry *entry = (struct entry *)treap_up_to(tree, key);
    return entry && key - entry->node.key <= entry->slack ? entry : NULL;
}

static void add(struct treap_node **tree, uintptr_t key, unsigned slack, struct address_range range)
{
    lock_take();
    struct entry *entry = find(*tree, key);
    if (!entry && !spare_entries && (spare_entries = memory_take(sizeof *entry))) {
        spare_entries->excuse.older = newest_excuse;
        newest_excuse = &spare_entries->excuse;
    }
    if (!entry && (entry = spare_entries)) {
        spare_entries = entry->next_spare;
        entry->node = (struct treap_node){.key = key};
        entry->slack = slack;
        entry->excuse.range = range;
        treap_add(tree, &entry->node);
    }
    if (entry)
        entry->excuse.uses++;
    lock_release();
}

static void take_back(struct treap_node **tree, uintptr_t key, bool is_for_all_uses)
{
    lock_take();
    struct entry *entry = find(*tree, key);
    if (entry && (is_for_all_uses || --entry->excuse.uses == 0)) {
        entry->excuse.uses = 0;
        treap_remove(tree, &entry->node);
        entry->next_spare = spare_entries;
        spare_entries = entry;
    }
    lock_release();
}

DISGUISED(void, ignore_object, (const void *pointer))
{
    struct thread_state *self = pointer ? hook_enter(HOOK_FRAME, TO_RELEASE) : NULL;
    if (!self)
        return;
    uintptr_t address = (uintptr_t)pointer;
    struct found_block found = blocks_find_around(address, 0);
    if (!is_block(found.block)) /* One of 0 bytes holds no address. */
        found = (struct found_block){.start = blocks_has(address) ? address : 0};
    if (found.start && blocks_watch(found.start))
        add(&ignored_blocks, found.start, found.slack, (struct address_range){address, 0});
    hook_leave(self);
}

static void watched_block_ends(struct thread_state *self, uintptr_t address)
{
    (void)self;
    if (__atomic_load_n(&ignored_blocks, __ATOMIC_RELAXED))
        take_back(&ignored_blocks, address, true);
}

/* Regions may overlap, and even start together. */
static void change_root_region(uintptr_t start, size_t size, bool is_added, hook_frame frame)
{
    struct thread_state *self = start + size > start ? hook_enter(frame, TO_RELEASE) : NULL;
    if (!self)
        return;
    uintptr_t key = start + size * 0x9E3779B97F4A7C15U;
    if (is_added)
        add(&root_regions, key, 0, (struct address_range){start, start + size});
    else
        take_back(&root_regions, key, false);
    hook_leave(self);
}

DISGUISED(void, register_root_region, (const void *start, size_t size))
{
    change_root_region((uintptr_t)start, size, true, HOOK_FRAME);
}

DISGUISED(void, unregister_root_region, (const void *start, size_t size))
{
    change_root_region((uintptr_t)start, size, false, HOOK_FRAME);
}

/* A region costs the calls inside it nothing, and a rule can then hide it. */
DISGUISED(void, disable, (void))
{
    struct thread_state *self = disabled_depth++ == 0 ? hook_enter(HOOK_FRAME, TO_RELEASE) : NULL;
    if (!self)
        return;
    regions_enter_loose(self, REC_REGION_UNCHECKED);
    hook_leave(self);
}

DISGUISED(void, enable, (void))
{
    bool is_last = disabled_depth > 0 && --disabled_depth == 0;
    struct thread_state *self = is_last ? hook_enter(HOOK_FRAME, TO_RELEASE) : NULL;
    if (!self)
        return;
    regions_leave_loose(self);
    hook_leave(self);
}

/* The linker exports these only if it has seen a library that wants them, so a program's own are
 * mostly in its full table alone. */
static void *find_in_program(const char *name)
{
    struct elf_image image;
    struct stat status;
    if (sandbox_is_entered() || !elf_image_open(&image, program_file(), &status))
        return NULL;
    uint64_t size = 0, names_size = 0, name_size = strlen(name) + 1;
    const char *table = elf_image_section(&image, ".symtab", &size);
    const char *names = elf_image_section(&image, ".strtab", &names_size);
    bool may_have = table && names && memmem(names, names_size, name, name_size);
    void *found = NULL;
    for (uint64_t at = 0; may_have && !found && at + sizeof(Elf64_Sym) <= size;
         at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        memcpy(&symbol, table + at, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_name + name_size <= names_size &&
            memcmp(names + symbol.st_name, name, name_size) == 0)
            found = (void *)(_r_debug.r_map->l_addr + symbol.st_value);
    }
    elf_image_close(&image);
    return found && module_at(found) == _r_debug.r_map ? found : NULL;
}

static void *find_definition(const char *name)
{
    void *own = find_in_program(name);
    const struct link_map *module = own ? NULL : symbols_first_definer(_r_debug.r_map, name);
    return module ? (void *)(module->l_addr + symbols_find(module, name)->st_value) : own;
}

static void note_rules(const char *text)
{
    static char line[PATH_MAX];
    lock_take();
    for (size_t length; text && *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        *(char *)mempcpy(line, text, length < sizeof line ? length : sizeof line - 1) = '\0';
        frames_leak_rule(line);
    }
    lock_release();
}

/* As LeakSanitizer does, it asks only when it is about to check. */
static void ask_program(hook_frame frame)
{
    if (!plan->options.leak_check || loader_has_attached_us() || thread_state_hook_under_way())
        return;
    int saved_errno = errno, (*is_turned_off)(void);
    const char *(*default_suppressions)(void);
    *(void **)&is_turned_off = find_definition(PREFIX "is_turned_off");
    *(void **)&default_suppressions = find_definition(PREFIX "default_suppressions");
    if (!inspection_is_done())
        owner_header()->leak_check_is_off = is_turned_off && is_turned_off();
    const char *rules = default_suppressions ? default_suppressions() : NULL;
    struct thread_state *self = rules ? hook_enter(frame, TO_RELEASE) : NULL;
    if (self) {
        note_rules(rules);
        hook_leave(self);
    }
    errno = saved_errno;
}

static bool check_now(enum inspection_purpose purpose, hook_frame frame)
{
    struct thread_state *self = hook_enter(frame, TO_RELEASE);
    if (!self)
        return false;
    hook_leave(self);
    ask_program(frame);
    return inspection_run(purpose, frame, 0);
}

DISGUISED(void, do_leak_check, (void))
{
    check_now(INSPECT_FOR_PROFILE, HOOK_FRAME);
}

DISGUISED(int, do_recoverable_leak_check, (void))
{
    return check_now(INSPECT_FOR_PROGRAM, HOOK_FRAME);
}

#define ROW(name)                                                                                  \
    {                                                                                              \
        DISGUISE #name, PREFIX #name                                                               \
    }

static void start(void)
{
    static const struct disguised_function functions[] = {
        ROW(ignore_object), ROW(register_root_region), ROW(unregister_root_region),    ROW(disable),
        ROW(enable),        ROW(do_leak_check),        ROW(do_recoverable_leak_check), {0}};
    if (plan->options.leak_check && !loader_has_attached_us())
        bindings_reveal(module_of_massline(), functions);
}

static void describe(struct process_layout *layout)
{
    layout->excuses = (uintptr_t)&newest_excuse;
}

INTERNAL const struct feature lsan_feature = {.start = start,
                                              .ending = ask_program,
                                              .describe = describe,
                                              .watched_block_ends = watched_block_ends};
