#include "preload/unwind/libunwind.h"

#include <dwarf.h>
#include <errno.h>
#include <libunwind.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/store/plan.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/processor.h"

#define QUOTE(name) #name
#define SYMBOL_NAME(name) QUOTE(name)
#define LOAD(field, name) (*(void **)&library.field = dlsym(handle, SYMBOL_NAME(UNW_OBJ(name))))

enum { SPARE_STACK_SIZE = 64 << 10, FORK_WAIT_NS = 200000, MAX_FORK_WAITS = 250 };

static struct {
    __typeof__(unw_create_addr_space) *create_address_space;
    __typeof__(unw_set_caching_policy) *set_caching_policy;
    __typeof__(unw_flush_cache) *flush_cache;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_set_reg) *set_register;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
    _Atomic unw_addr_space_t space; /* NULL until all of this works. */
} library;

/* Under the lock. */
static struct {
    ucontext_t origin, spare;
    mcontext_t start; /* From getcontext: on aarch64, what swapcontext saves cannot be unwound. */
    uintptr_t first_address; /* The frames before this one are massline's. */
    enum callee callee;
    struct fde fde; /* The one that libunwind is reading. */
    uint32_t frames[REC_MAX_DEPTH];
    unsigned count;
    struct positions *positions; /* Or NULL. */
    bool is_whole;
    struct ending_thread *caller;
    uint64_t cached_generation;
    _Atomic bool is_under_way;
    alignas(16) char stack[SPARE_STACK_SIZE];
} walk;

static _Atomic int forks_under_way;

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int needs_unwind_info, void *argument)
{
    struct dl_find_object object;
    struct fde_table table;
    if (_dl_find_object((void *)address, &object) != 0 ||
        !fde_table_open(object.dlfo_eh_frame, &table))
        return -UNW_ENOINFO;
    if (SIGNS_RETURNS && !fde_find(&table, address, &walk.fde))
        walk.fde = (struct fde){0};
    unw_dyn_info_t info = {.start_ip = (unw_word_t)object.dlfo_map_start,
                           .end_ip = (unw_word_t)object.dlfo_map_end,
                           .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                           .u.rti = {.segbase = (unw_word_t)table.section,
                                     .table_data = (unw_word_t)table.pairs,
                                     .table_len = table.count}};
    return library.search_table(space, address, &info, procedure, needs_unwind_info, argument);
}

/* Before version 1.7, libunwind gives up at an instruction about signing, so it is shown a nop. */
static void hide_signing(const unsigned char *word, unsigned char *copy)
{
    for (size_t i = 0; i < sizeof(unw_word_t); i++)
        if (frame_program_marks_signing(&walk.fde, word + i))
            copy[i] = DW_CFA_nop;
}

/* libunwind fixes these signatures.
 * NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void put_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *argument)
{
}

static int find_dynamic_list(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                         int is_write, void *argument)
{
    if (is_write || !is_readable(address) || !is_readable(address + sizeof *value - 1))
        return -UNW_EINVAL;
    memcpy(value, (const void *)address, sizeof *value);
    if (SIGNS_RETURNS)
        hide_signing((const unsigned char *)address, (unsigned char *)value);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int is_write, void *argument)
{
    bool is_read = !is_write && processor_read_register(&walk.start, (unsigned)number, value);
    return is_read ? 0 : -UNW_EBADREG;
}

#pragma GCC diagnostic pop
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */

/* libunwind blocks signals around every step, which is most of its time. Under the lock they are
 * blocked already. The program may use the same library, so other calls go through. */
static int mask_signals_unless_masked(int how, const sigset_t *set, sigset_t *old)
{
    return lock_is_held() ? 0 : sigprocmask(how, set, old);
}

static void rebind_sigprocmask(const struct dl_phdr_info *module, const char *name, void **place)
{
    if (strcmp(name, "sigprocmask") == 0 && strstr(module->dlpi_name, LIBUNWIND_NAME))
        bindings_write(module, place, (uintptr_t)mask_signals_unless_masked);
}

static int refuse_pipe(void)
{
    return -1;
}

/* In an attached process, the pipe2 hook is not libunwind's. A second call undoes the first. */
static void swap_pipe(const struct dl_phdr_info *module, const char *name, void **place)
{
    static void *original;
    if (strcmp(name, "pipe2") != 0 || !strstr(module->dlpi_name, "libunwind"))
        return;
    bool is_swapped = *place == (void *)refuse_pipe;
    original = is_swapped ? original : *place;
    bindings_write(module, place, (uintptr_t)(is_swapped ? original : (void *)refuse_pipe));
}

static void load_and_set_up(void)
{
    static unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                        .put_unwind_info = put_procedure,
                                        .get_dyn_info_list_addr = find_dynamic_list,
                                        .access_mem = access_memory,
                                        .access_reg = access_register};
    void *handle = dlopen(LIBUNWIND_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!handle || !LOAD(create_address_space, create_addr_space) ||
        !LOAD(set_caching_policy, set_caching_policy) || !LOAD(flush_cache, flush_cache) ||
        !LOAD(init_remote, init_remote) || !LOAD(step, step) || !LOAD(get_register, get_reg) ||
        !LOAD(set_register, set_reg) || !LOAD(search_table, dwarf_search_unwind_table))
        return;
    if (loader_has_attached_us())
        bindings_visit_imports(swap_pipe);
    unw_addr_space_t space = library.create_address_space(&accessors, 0);
    /* This also sets libunwind up, which must happen now, while the pipe2 hook refuses it a pipe.
     */
    if (space && library.set_caching_policy(space, UNW_CACHE_GLOBAL) == 0)
        library.space = space;
    if (loader_has_attached_us())
        bindings_visit_imports(swap_pipe);
    if (libunwind_is_needed_throughout())
        bindings_visit_imports(rebind_sigprocmask);
}

void libunwind_load(void)
{
    static bool has_been_tried;
    if (has_been_tried)
        return;
    has_been_tried = true;
    const struct link_map *module = module_of_massline();
    while (module->l_next)
        module = module->l_next;
    load_and_set_up();
    while (!loader_has_attached_us() && (module = module->l_next))
        memory_adopt(module_range(module->l_ld));
}

bool libunwind_is_loaded(void)
{
    return library.space != NULL;
}

bool libunwind_is_needed_throughout(void)
{
    return plan->options.unwinder != UNWINDER_FAST;
}

/* libunwind cannot strip a signature for an address space other than its own. Setting the register
 * moves the cursor, though access_memory keeps it from changing the stack. */
static uintptr_t current_address(unw_cursor_t *cursor)
{
    unw_word_t word = 0;
    library.get_register(cursor, UNW_REG_IP, &word);
    if (without_signature(word) != word)
        library.set_register(cursor, UNW_REG_IP, without_signature(word));
    return without_signature(word);
}

static const uintptr_t *register_of(unw_cursor_t *cursor, unw_regnum_t number)
{
    unw_word_t word = 0;
    library.get_register(cursor, number, &word);
    return (const uintptr_t *)word;
}

/* With no table, libunwind would guess, so it is started anew in the caller. */
static int step_by_frame_pointer(unw_cursor_t *cursor, uintptr_t address, bool is_in_chain)
{
    const uintptr_t *fp = register_of(cursor, DWARF_FP);
    if (!is_in_chain && !frame_pointer_chain_end(register_of(cursor, UNW_REG_SP), address, fp))
        return -1;
    frame_pointer_step(&walk.start, fp);
    return library.init_remote(cursor, library.space, NULL) == 0 ? 1 : -1;
}

static void walk_stack(void)
{
    static unw_cursor_t cursor;
    if (library.init_remote(&cursor, library.space, NULL) != 0)
        return;
    bool was_interrupted = false, is_in_chain = false;
    for (unsigned steps = 0; steps < 2 * REC_MAX_DEPTH; steps++) {
        uintptr_t address = current_address(&cursor);
        enum rule_kind kind = RULE_COMPLEX;
        if (walk.count > 0 || address == walk.first_address) {
            /* After a signal the address is that of an instruction, not the one after a call. */
            const struct known_frame *frame = frames_find(
                frame_key(address + was_interrupted, walk.count ? NO_CALLEE : walk.callee));
            walk.is_whole = address == 0;
            if (!frame->id || walk.count == REC_MAX_DEPTH)
                return;
            if (walk.positions)
                walk.positions->items[walk.count] =
                    (struct position){(uintptr_t)register_of(&cursor, UNW_REG_SP), address};
            walk.frames[walk.count++] = frame->id;
            kind = rule_kind(frame->rule);
        }
        int outcome = kind == RULE_NO_TABLE ? step_by_frame_pointer(&cursor, address, is_in_chain)
                      : kind == RULE_OUTERMOST ? 0
                                               : library.step(&cursor);
        walk.is_whole = outcome == 0;
        if (outcome <= 0)
            return;
        is_in_chain = kind == RULE_NO_TABLE;
        was_interrupted = kind == RULE_SIGNAL || is_in_chain;
    }
}

static void find_caller(void)
{
    static unw_cursor_t cursor;
    bool is_on_course = library.init_remote(&cursor, library.space, NULL) == 0;
    while (is_on_course && current_address(&cursor) != walk.first_address)
        is_on_course = library.step(&cursor) > 0;
    for (unsigned i = 0; is_on_course && i < walk.count &&
                         module_at((void *)current_address(&cursor)) == module_of_libc();
         i++)
        is_on_course = library.step(&cursor) > 0;
    if (!is_on_course)
        return;
    uintptr_t *place = walk.caller->registers;
    for (unsigned number = 0; KEPT_REGISTERS >> number; number++)
        if (KEPT_REGISTERS >> number & 1)
            library.get_register(&cursor, (int)number, place++);
    library.get_register(&cursor, UNW_REG_SP, &walk.caller->stack_pointer);
}

static void walk_on_spare_stack(void (*walker)(void))
{
    if (walk.cached_generation != owner_generation())
        library.flush_cache(library.space, 0, 0);
    walk.fde = (struct fde){0};
    walk.cached_generation = owner_generation();
    getcontext(&walk.spare);
    walk.start = walk.spare.uc_mcontext;
    walk.spare.uc_stack = (stack_t){.ss_sp = walk.stack, .ss_size = sizeof walk.stack};
    walk.spare.uc_link = &walk.origin;
    makecontext(&walk.spare, walker, 0);
    swapcontext(&walk.origin, &walk.spare);
}

/* Holding the lock across fork could deadlock with another library's handlers, so threads only
 * stand aside for a while. A child that is unlucky all the same does without libunwind. */
static void lock_between_forks(void)
{
    lock_take();
    for (int waits = 0; forks_under_way > 0 && waits < MAX_FORK_WAITS; waits++) {
        lock_release();
        kernel_sleep_ns(FORK_WAIT_NS);
        lock_take();
    }
}

void libunwind_before_fork(void)
{
    forks_under_way++;
    if (walk.is_under_way) {
        lock_take();
        lock_release();
    }
}

void libunwind_after_fork(bool in_child)
{
    if (!in_child) {
        forks_under_way--;
        return;
    }
    forks_under_way = 0;
    if (walk.is_under_way)
        library.space = NULL;
}

uint32_t libunwind_walk(struct unwinder *unwinder, hook_frame frame)
{
    int saved_errno = errno;
    lock_between_forks();
    walk.is_under_way = true;
    walk.first_address = frame[1];
    walk.callee = unwinder->callee;
    walk.count = 0;
    walk.positions = unwinder->positions;
    walk.is_whole = false;
    if (library.space)
        walk_on_spare_stack(walk_stack);
    walk.is_under_way = false;
    if (walk.positions)
        walk.positions->count = walk.count;
    if (walk.count == 0) {
        walk.is_whole = false;
        walk.frames[0] = frames_find(frame_key(walk.first_address, walk.callee))->id;
        walk.count = walk.frames[0] != 0;
    }
    uint32_t root = walk.is_whole ? unwinder->root_node : unwinder_cut_root(unwinder);
    uint32_t node = tree_descend(&unwinder->pen, root, walk.frames, walk.count);
    lock_release();
    errno = saved_errno;
    return node;
}

void libunwind_find_caller(hook_frame frame, unsigned libc_frames, struct ending_thread *caller)
{
    lock_between_forks();
    walk.is_under_way = true;
    walk.first_address = frame[1];
    walk.count = libc_frames;
    walk.caller = caller;
    if (library.space)
        walk_on_spare_stack(find_caller);
    walk.is_under_way = false;
    lock_release();
}
