#include "preload/hooks/native.h"

#include <string.h>

#include "preload/calls/general.h"
#include "preload/system/linkage.h"
#include "preload/system/loader.h"

enum { MAX_ARGUMENTS = 6 };

typedef uintptr_t native_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* A letter for each argument: b the old block, s the size, n a count that multiplies it, t a text
 * to copy, o where the new block goes (the result is then an error), and - any other. Before them
 * may stand ! for a call that can throw, or = for one that returns the block's new size. */
/* clang-format off */
#define NATIVE_CALLS(CALL) \
    CALL(mallocx, "s") CALL(rallocx, "bs") CALL(xallocx, "=bs") CALL(dallocx, "b") \
    CALL(sdallocx, "b") \
    CALL(tc_malloc, "s") CALL(tc_malloc_skip_new_handler, "s") CALL(tc_calloc, "ns") \
    CALL(tc_realloc, "bs") CALL(tc_free, "b") CALL(tc_free_sized, "b") CALL(tc_cfree, "b") \
    CALL(tc_memalign, "-s") CALL(tc_posix_memalign, "o-s") CALL(tc_valloc, "s") \
    CALL(tc_pvalloc, "s") CALL(tc_new, "!s") CALL(tc_newarray, "!s") CALL(tc_new_nothrow, "!s") \
    CALL(tc_newarray_nothrow, "!s") CALL(tc_new_aligned, "!s") CALL(tc_newarray_aligned, "!s") \
    CALL(tc_delete, "b") CALL(tc_deletearray, "b") CALL(tc_delete_sized, "b") \
    CALL(tc_deletearray_sized, "b") CALL(tc_delete_nothrow, "b") \
    CALL(tc_deletearray_nothrow, "b") CALL(tc_delete_aligned, "b") \
    CALL(tc_deletearray_aligned, "b") CALL(tc_delete_sized_aligned, "b") \
    CALL(tc_deletearray_sized_aligned, "b") \
    CALL(mi_malloc, "s") CALL(mi_zalloc, "s") CALL(mi_malloc_small, "s") \
    CALL(mi_zalloc_small, "s") CALL(mi_calloc, "ns") CALL(mi_mallocn, "ns") \
    CALL(mi_malloc_aligned, "s") CALL(mi_malloc_aligned_at, "s") CALL(mi_zalloc_aligned, "s") \
    CALL(mi_zalloc_aligned_at, "s") CALL(mi_calloc_aligned, "ns") \
    CALL(mi_calloc_aligned_at, "ns") CALL(mi_memalign, "-s") CALL(mi_aligned_alloc, "-s") \
    CALL(mi_posix_memalign, "o-s") CALL(mi_valloc, "s") CALL(mi_pvalloc, "s") \
    CALL(mi_strdup, "t") CALL(mi_strndup, "t") CALL(mi_realloc, "bs") CALL(mi_reallocn, "bns") \
    CALL(mi_reallocarray, "bns") CALL(mi_rezalloc, "bs") CALL(mi_recalloc, "bns") \
    CALL(mi_realloc_aligned, "bs") CALL(mi_realloc_aligned_at, "bs") \
    CALL(mi_rezalloc_aligned, "bs") CALL(mi_recalloc_aligned, "bns") CALL(mi_free, "b") \
    CALL(mi_cfree, "b") CALL(mi_free_size, "b") CALL(mi_free_aligned, "b") \
    CALL(mi_free_size_aligned, "b") CALL(mi_new, "!s") CALL(mi_new_aligned, "!s") \
    CALL(mi_new_nothrow, "!s") CALL(mi_new_aligned_nothrow, "!s") CALL(mi_new_n, "!ns") \
    CALL(mi_heap_malloc, "-s") CALL(mi_heap_zalloc, "-s") CALL(mi_heap_malloc_small, "-s") \
    CALL(mi_heap_calloc, "-ns") CALL(mi_heap_mallocn, "-ns") CALL(mi_heap_malloc_aligned, "-s") \
    CALL(mi_heap_zalloc_aligned, "-s") CALL(mi_heap_calloc_aligned, "-ns") \
    CALL(mi_heap_realloc, "-bs") CALL(mi_heap_reallocn, "-bns") CALL(mi_heap_rezalloc, "-bs") \
    CALL(mi_heap_realloc_aligned, "-bs") CALL(mi_heap_strdup, "-t")
/* clang-format on */

struct native_call {
    const char *name;
    native_function *hook;
};

#define NUMBER(name, shape) CALL_##name,
enum { NATIVE_CALLS(NUMBER) NATIVE_CALL_COUNT };

static native_function *originals[NATIVE_CALL_COUNT];

struct request {
    void *old, **result_place;
    uint64_t size;
    bool allocates, copies_text;
};

static struct request read_request(const char *letters, const uintptr_t *arguments)
{
    struct request request = {.size = 1};
    for (; *letters; letters++, arguments++) {
        if (*letters == 'b')
            request.old = (void *)*arguments;
        else if (*letters == 'o')
            request.result_place = (void **)*arguments;
        else if ((*letters == 's' || *letters == 'n') &&
                 __builtin_mul_overflow(request.size, *arguments, &request.size))
            request.size = UINT64_MAX;
        request.copies_text |= *letters == 't';
        request.allocates |= *letters == 's' || *letters == 't';
    }
    return request;
}

static uintptr_t call(native_function *function, const uintptr_t *words)
{
    return function(words[0], words[1], words[2], words[3], words[4], words[5]);
}

static uintptr_t record_call(native_function *original, const char *shape,
                             const uintptr_t *arguments, hook_frame frame)
{
    struct request request = read_request(shape + strspn(shape, "!="), arguments);
    if (request.old) {
        struct release release = begin_release(request.old, frame);
        uintptr_t result = call(original, arguments);
        if (!request.allocates)
            finish_release(&release, frame);
        else if (shape[0] == '=')
            finish_resize(&release, request.old,
                          result < request.size && release.old.block.row ? release.old.block.size
                                                                         : request.size,
                          frame);
        else
            finish_resize(&release, (void *)result, request.size, frame);
        return result;
    }
    if (!request.allocates)
        return call(original, arguments);

    bool may_throw = shape[0] == '!';
    struct writer *self = may_throw ? NULL : hook_enter(frame, TO_ALLOCATE);
    if (may_throw)
        begin_unguarded_allocation();
    uintptr_t result = call(original, arguments);
    void *block = !request.result_place ? (void *)result
                  : (int)result         ? NULL
                                        : *request.result_place;
    if (request.copies_text)
        request.size = block ? strlen(block) + 1 : 0;
    if (may_throw)
        finish_unguarded_allocation(block, request.size, frame);
    else
        finish_allocation(self, block, request.size, frame);
    return result;
}

#define HOOK(name, shape)                                                                          \
    static uintptr_t hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,  \
                                 uintptr_t f)                                                      \
    {                                                                                              \
        const uintptr_t arguments[MAX_ARGUMENTS] = {a, b, c, d, e, f};                             \
        return record_call(originals[CALL_##name], shape, arguments, HOOK_FRAME);                  \
    }
NATIVE_CALLS(HOOK)

#define ROW(name, shape) {#name, hook_##name},
static const struct native_call calls[] = {NATIVE_CALLS(ROW)};

static void rebind_import(const struct dl_phdr_info *module, const char *name, void **place)
{
    bool might_match =
        strncmp(name, "mi_", 3) == 0 || strncmp(name, "tc_", 3) == 0 || strstr(name, "allocx");
    for (int i = 0; might_match && i < NATIVE_CALL_COUNT; i++)
        if (*place == (void *)originals[i] && strcmp(name, calls[i].name) == 0 && originals[i])
            linkage_write(module, place, (uintptr_t)calls[i].hook);
}

void native_calls_rebind(void)
{
    if (allocator_is_glibc())
        return;
    for (int i = 0; i < NATIVE_CALL_COUNT; i++) {
        void *original = dlsym(RTLD_NEXT, calls[i].name);
        if (!original || module_at(original) != allocator_module())
            continue;
        originals[i] = (native_function *)original;
        /* This covers dlsym, lazy binding, and the libraries that are loaded later. */
        linkage_redefine(allocator_module(), calls[i].name, (void *)calls[i].hook);
    }
    linkage_visit_imports(rebind_import);
}
