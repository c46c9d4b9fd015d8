/* Putting the hooks into the interpreter, and taking them out. */
#include "preload/python/allocator_hooks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/process/feature.h"
#include "preload/python/mixed_stack.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"

struct python_hooks python_hooks;

static atomic_flag is_changing = ATOMIC_FLAG_INIT;

static void *(*pymalloc)(void *context, size_t size);

/* For the reason in calls/clearing.c. Larger blocks come from malloc, and are cleared there. */
static void *clearing_pymalloc(void *context, size_t size)
{
    enum { SLOT_ALIGNMENT = 16 };
    /* When it has no arena, pymalloc falls back on malloc, so whole slots are asked for. */
    size_t whole = size <= PYTHON_LARGEST_SMALL_BLOCK ? round_up(size, SLOT_ALIGNMENT) : 0;
    void *block = pymalloc(context, whole ? whole : size);
    return block ? memset(block, 0, whole) : NULL;
}

/* Each keeps the context of what it wraps, so another thread may call any mixture of old and new
 * words meanwhile. */
static void put_hooks_in(bool clears)
{
    python.may_be_hooked = true; /* First, in case another thread forks. */
    for (int domain = PYTHON_DOMAIN_MEMORY; domain < PYTHON_DOMAINS; domain++) {
        struct python_allocator wrapper = python_wrappers[domain];
        python.get_allocator(domain, &python_hooks.wrapped[domain]);
        if (clears) {
            pymalloc = python_hooks.wrapped[domain].malloc;
            python_hooks.wrapped[domain].malloc = clearing_pymalloc;
        }
        wrapper.context = python_hooks.wrapped[domain].context;
        atomic_thread_fence(memory_order_seq_cst);
        python.set_allocator(domain, &wrapper);
    }
}

/* The interpreter resets its allocators for PYTHONMALLOC, -X dev and a second start. It names them
 * only when they are all its own, which proves that ours are gone. */
static void keep_hooked(void)
{
    if (plan->options.pages_as_heap || atomic_flag_test_and_set(&is_changing))
        return;
    const char *name = python_allocator_name();
    if (name ? strcmp(name, "malloc") != 0 : !python.may_be_hooked) {
        bool is_plain = name && strcmp(name, "pymalloc") == 0;
        python_hooks.largest_unwatched =
            python_hooks.is_sampled && is_plain ? PYTHON_LARGEST_SMALL_BLOCK : 0;
        python_hooks.may_be_dropped = !name && python_hooks.is_late;
        put_hooks_in(is_plain && plan->options.inspect && !loader_has_attached_us());
    }
    atomic_flag_clear(&is_changing);
}

static bool adopt(const struct link_map *module)
{
    if (!python_adopt(module))
        return false;
    python_hooks.is_late = python.is_initialized();
    owner_new_generation(); /* Stacks that are remembered as native may be the interpreter's. */
    python_hooks.is_on = true;
    keep_hooked();
    return true;
}

void python_meet(uintptr_t caller)
{
    int saved_errno = errno;
    if (python.is_known)
        keep_hooked();
    else if (!owner_has_recording() || !adopt(module_at((const void *)caller)))
        python_hooks.strangers[caller % PYTHON_STRANGERS] = caller;
    errno = saved_errno;
}

/* The interpreter may be running, or yet to be loaded. */
static void start(void)
{
    const struct run_options *options = &plan->options;
    if (!options->python)
        return;
    unwind_with_interpreter(&python_stacks);
    python_hooks.entries = entries;
    python_hooks.is_sampled = selection == SELECT_A_SAMPLE;
    python_hooks.filter_mask = python_hooks.is_sampled ? BLOCK_FILTER_SIZE - 1 : 0;
    python_hooks.is_quick = selection == SELECT_EVERY_BLOCK;
    for (size_t i = 0; i < PYTHON_STRANGERS; i++)
        python_hooks.strangers[i] = 0;
    atomic_thread_fence(memory_order_seq_cst);
    entries = python_entries;

    /* Before libc is set up, the interpreter cannot tell its version. It soon calls malloc. */
    const struct link_map *module = environ ? module_of_massline() : NULL;
    while (module && module->l_prev)
        module = module->l_prev;
    while (module && !adopt(module))
        module = module->l_next;
}

/* Hooks that the program has since wrapped in its own must stay, and so must what they need to pass
 * calls on. */
static void detach(void (*reset)(void))
{
    python_forget_if_unloaded();
    bool are_outermost = python.is_known && python.may_be_hooked;
    for (int domain = PYTHON_DOMAIN_MEMORY; are_outermost && domain < PYTHON_DOMAINS; domain++) {
        struct python_allocator current;
        python.get_allocator(domain, &current);
        are_outermost = current.malloc == python_wrappers[domain].malloc;
    }
    for (int domain = PYTHON_DOMAIN_MEMORY; are_outermost && domain < PYTHON_DOMAINS; domain++)
        python.set_allocator(domain, &python_hooks.wrapped[domain]);

    bool hooks_stay = python.may_be_hooked && !are_outermost;
    struct python_allocator wrapped[PYTHON_DOMAINS];
    memcpy(wrapped, python_hooks.wrapped, sizeof wrapped);
    python_let_go(reset);
    memcpy(python_hooks.wrapped, wrapped, sizeof wrapped);
    python.may_be_hooked = hooks_stay;
}

/* An attached process's dlclose goes unseen, but the loader's record of the library is watched. */
static void notice_unload(struct thread_state *self, uintptr_t address)
{
    (void)self, (void)address;
    python_forget_if_unloaded();
}

const struct feature python_feature = {
    .start = start, .forked = python_show, .watched_block_ends = notice_unload, .detach = detach};
