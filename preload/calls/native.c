#include "preload/calls/native.h"

#include <malloc.h>
#include <string.h>

#include "native_calls.h"
#include "preload/calls/clearing.h"
#include "preload/calls/general.h"
#include "preload/calls/heaps.h"
#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"

enum { MAX_ARGUMENTS = 6 };

typedef uintptr_t native_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
typedef uintptr_t long_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                                struct stack_arguments);

struct request {
    const struct native_call *call;
    void *old, **result_place;
    uint64_t size;
    char manner, text; /* From the shape; 0 if it has none. */
    bool allocates, is_aligned;
    size_t alignment;
};

static void read_argument(struct request *request, char letter, uintptr_t word)
{
    if (letter == 'b')
        request->old = (void *)word;
    if (letter == 'o' || letter == 'p')
        request->result_place = (void **)word;
    if (letter == 'p' && word)
        request->old = *request->result_place;
    if (letter == 's' || letter == 'n')
        request->size = saturating_product(request->size, word);
    if (letter == 'g')
        request->size = word > SIZE_MAX / 2 ? word : round_up(word, page_size);
    if (letter == 'a')
        request->is_aligned = true, request->alignment = word;
    if (letter == 't' || letter == 'w')
        request->text = letter;
    request->allocates |= letter == 's' || letter == 'g' || request->text;
    request->allocates &= letter != 'u' || !word;
}

static uintptr_t call(const struct request *request)
{
    const struct native_call *native = request->call;
    const uintptr_t *words = native->arguments;
    if (native->more)
        return ((long_function *)native->original)(words[0], words[1], words[2], words[3], words[4],
                                                   words[5], *native->more);
    return ((native_function *)native->original)(words[0], words[1], words[2], words[3], words[4],
                                                 words[5]);
}

static void *block_from(const struct request *request, uintptr_t result)
{
    void *block = !request->result_place ? (void *)result
                  : (int)result          ? NULL
                                         : *request->result_place;
    if (request->call->is_of_library && request->allocates && block &&
        request->size < LARGE_BLOCK_BYTES && owner_has_recording())
        blocks_expect_close((uintptr_t)block);
    /* An arena may take its memory from the program's own hooks. */
    if (request->call->callee == CALLEE_mallocx && request->call->is_of_malloc && block)
        heaps_note_memory((struct address_range){(uintptr_t)block, (uintptr_t)block + 1});
    return block;
}

/* What another allocator expects of its blocks' contents is not known, nor are their usable sizes.
 */
static bool may_clear(const struct request *request)
{
    return plan && plan->options.leak_check && request->allocates && !request->text &&
           request->call->is_of_malloc &&
           (!request->call->is_of_libc || allocator_module() == module_of_libc());
}

/* A resize that may throw while its old block is out of the table. */
struct open_resize {
    const struct request *request;
    const struct release *release;
    hook_frame frame;
};

static _Thread_local struct open_resize open_resize;

void native_call_unwound(void)
{
    struct open_resize resize = open_resize;
    open_resize.frame = NULL;
    /* A longjmp may have left that hook long ago. */
    if (resize.frame && resize.frame == thread_state_hook_under_way())
        finish_resize(resize.release, NULL, resize.request->size, resize.frame,
                      resize.request->call->callee);
}

static uintptr_t call_that_may_throw(const struct request *request, struct release *release,
                                     hook_frame frame)
{
    open_resize = (struct open_resize){request, release, frame};
    uintptr_t result = call(request);
    /* An inner call threw, which put the block back, and the allocator caught that. */
    if (!open_resize.frame)
        *release = begin_release(request->old, frame);
    open_resize.frame = NULL;
    return result;
}

static uintptr_t record_change(const struct request *request, hook_frame frame)
{
    struct release release = begin_release(request->old, frame);
    size_t before = may_clear(request) ? clearing_granted_size(request->old) : 0;
    uintptr_t result = request->manner == '!' && release.self && request->size
                           ? call_that_may_throw(request, &release, frame)
                           : call(request);
    void *block = request->manner == '=' ? (result >= request->size ? request->old : NULL)
                                         : block_from(request, result);
    bool is_in_place = request->manner == '=' || request->manner == '^';
    if (before)
        clearing_resized_block(block, before, request->size, is_in_place ? before : request->size);
    if (!request->allocates || (!block && request->manner == '~')) {
        finish_release(&release, frame);
        if (request->allocates && request->size)
            failure_note(request->size, frame);
    } else if (!block && is_in_place) { /* That is no lack of memory. */
        if (release.self)
            pipeline_kept(release.self, &release.old, frame);
        finish_allocation(release.self, NULL, 0, frame, request->call->callee);
    } else {
        finish_resize(&release, block, request->size, frame, request->call->callee);
    }
    return result;
}

/* An exception must not leave a hook that has taken the old block out of the table. So the resize
 * is done by the same allocator's realloc, which cannot throw. Should that fail, a request for a
 * new block runs the program's handler or throws, while the old one is safely back. */
static uintptr_t resize_or_throw(const struct request *request, hook_frame frame)
{
    struct native_call afresh = *request->call;
    const uintptr_t words[MAX_ARGUMENTS] = {0, afresh.arguments[1], afresh.arguments[2]};
    afresh.arguments = words;
    for (;;) {
        void *block = resize_block(request->old, request->size, frame, request->call->callee);
        if (block)
            return (uintptr_t)block;
        begin_unguarded_allocation();
        void *trial = (void *)call(&(struct request){.call = &afresh});
        if (!trial)
            return 0;
        if (this_thread->newest_block == (uintptr_t)trial)
            release_block(trial, frame);
        else
            real.free(trial);
    }
}

/* For a failure, 0 unless memory was lacking. */
static uint64_t size_of_new(const struct request *request, void *block, uintptr_t result)
{
    if (request->text)
        return !block ? 0 : request->text == 't' ? strlen(block) + 1 : malloc_usable_size(block);
    bool is_misuse = request->result_place
                         ? (int)result == EINVAL
                         : request->is_aligned && allocator_refuses_alignment(request->alignment);
    return !block && is_misuse ? 0 : request->size;
}

uintptr_t native_call_recorded(const struct native_call *native, hook_frame frame)
{
    struct request request = {native, .size = 1};
    const char *shape = native->shape;
    if (native->is_of_library)
        allocator_note_rival();
    if (*shape == '!' || *shape == '=' || *shape == '~' || *shape == '^')
        request.manner = *shape++;
    for (size_t i = 0; shape[i]; i++)
        read_argument(&request, shape[i], native->arguments[i]);
    if (request.old && request.manner == '!' && request.size && native->is_of_malloc)
        return resize_or_throw(&request, frame);
    if (request.old)
        return record_change(&request, frame);
    if (!request.allocates || request.manner == '=' || request.manner == '^')
        return call(&request);

    bool may_throw = request.manner == '!';
    struct thread_state *self = may_throw ? NULL : hook_enter(frame, TO_ALLOCATE);
    if (may_throw)
        begin_unguarded_allocation();
    uintptr_t result = call(&request);
    void *block = block_from(&request, result);
    if (may_clear(&request))
        clearing_new_block(block, request.size);
    if (may_throw)
        finish_unguarded_allocation(block, size_of_new(&request, block, result), frame,
                                    native->callee);
    else
        finish_allocation(self, block, size_of_new(&request, block, result), frame, native->callee);
    return result;
}

/* libc's calls have hooks of their own, since they lead to libc whichever allocator is in use. */
#define HOOK(owner, name, shape, is_libc)                                                          \
    static void *owner##_original_##name;                                                          \
    static uintptr_t owner##_hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,       \
                                         uintptr_t e, uintptr_t f)                                 \
    {                                                                                              \
        const uintptr_t words[MAX_ARGUMENTS] = {a, b, c, d, e, f};                                 \
        return native_call_recorded(                                                               \
            &(struct native_call){owner##_original_##name, shape, .arguments = words,              \
                                  .is_of_malloc = true, .callee = CALLEE_##name,                   \
                                  .is_of_libc = (is_libc)},                                        \
            HOOK_FRAME);                                                                           \
    }
#define LIBC_HOOK(name, shape) HOOK(libc, name, shape, true)
#define OTHER_HOOK(name, shape) HOOK(other, name, shape, false)
STANDARD_CALLS(LIBC_HOOK)
ALLOCATORS_CALLS(OTHER_HOOK)

#define LIBC_ROW(name, shape) {#name, (void *)libc_hook_##name, &libc_original_##name},
#define OTHER_ROW(name, shape) {#name, (void *)other_hook_##name, &other_original_##name},

void native_calls_rebind(void)
{
    static const struct rebinding libcs[] = {STANDARD_CALLS(LIBC_ROW){0}};
    static const struct rebinding others[] = {ALLOCATORS_CALLS(OTHER_ROW){0}};
    /* An allocator that is none of the well-known ones may use their names for anything. */
    static const struct rebinding standard[] = {STANDARD_CALLS(OTHER_ROW)
                                                    REPLACED_CALLS(OTHER_ROW){0}};
    if (allocator_module() != module_of_libc() && !allocator_unpatched("malloc"))
        bindings_rebind(allocator_module(), allocator_is_well_known() ? others : standard);
    if (allocator_module() != module_of_libc() && allocator_is_well_known() &&
        !allocator_unpatched("malloc"))
        heaps_rebind();
    /* Sampling would ask the other allocator for the sizes of libc's blocks. */
    if (allocator_module() == module_of_libc() || !plan->options.sample_bytes)
        bindings_rebind(module_of_libc(), libcs);
}
