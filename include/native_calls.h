/* The calls of allocators that the library knows, each with its shape.
 *
 * A shape has a letter for each argument, and may leave out the last ones:
 *   b  the old block            o  where the new block goes; the result is then an error
 *   s  the size                 p  the same, and it holds the old block
 *   n  a count of that size     t  a text to copy
 *   g  the size, in whole pages w  a wide text, whose characters differ between versions
 *   a  an alignment             u  the caller's buffer; with one, nothing is allocated
 *   -  any other
 *
 * Before them may stand:
 *   !  it can throw             =  it resizes in place, and returns the size reached
 *   ~  it frees if it fails     ^  it resizes in place, or returns NULL */
#pragma once

/* clang-format off */
#define STANDARD_CALLS(CALL) \
    CALL(malloc, "s") CALL(calloc, "ns") CALL(realloc, "bs") CALL(free, "b") \
    CALL(memalign, "as") CALL(aligned_alloc, "as") CALL(posix_memalign, "oas") \
    CALL(valloc, "s") CALL(pvalloc, "g") CALL(reallocarray, "bns") CALL(free_sized, "b") \
    CALL(free_aligned_sized, "b") CALL(__libc_malloc, "s") CALL(__libc_calloc, "ns") \
    CALL(__libc_realloc, "bs") CALL(__libc_free, "b") CALL(__libc_memalign, "as") \
    CALL(__libc_valloc, "s") CALL(__libc_pvalloc, "g")

/* libc lacks these, or has them call malloc. */
#define REPLACED_CALLS(CALL) \
    CALL(cfree, "b") CALL(vfree, "b") CALL(__libc_cfree, "b") CALL(__posix_memalign, "oas") \
    CALL(_aligned_malloc, "as") CALL(reallocf, "~bs") CALL(reallocarr, "pns") \
    CALL(strdup, "t") CALL(strndup, "t") CALL(realpath, "tu")

#define JEMALLOC_CALLS(CALL) \
    CALL(mallocx, "s") CALL(rallocx, "bs") CALL(xallocx, "=bs") CALL(dallocx, "b") \
    CALL(sdallocx, "b")

#define TCMALLOC_CALLS(CALL) \
    CALL(tc_malloc, "s") CALL(tc_malloc_skip_new_handler, "s") CALL(tc_calloc, "ns") \
    CALL(tc_realloc, "bs") CALL(tc_free, "b") CALL(tc_free_sized, "b") \
    CALL(tc_free_aligned_sized, "b") CALL(tc_cfree, "b") CALL(tc_memalign, "as") \
    CALL(tc_posix_memalign, "oas") CALL(tc_valloc, "s") CALL(tc_pvalloc, "g") \
    CALL(tc_new, "!s") CALL(tc_new_nothrow, "!s") CALL(tc_new_aligned, "!sa") \
    CALL(tc_new_aligned_nothrow, "!sa") CALL(tc_newarray, "!s") CALL(tc_newarray_nothrow, "!s") \
    CALL(tc_newarray_aligned, "!sa") CALL(tc_newarray_aligned_nothrow, "!sa") \
    CALL(tc_delete, "b") CALL(tc_delete_sized, "b") CALL(tc_delete_nothrow, "b") \
    CALL(tc_delete_aligned, "b") CALL(tc_delete_sized_aligned, "b") \
    CALL(tc_delete_aligned_nothrow, "b") CALL(tc_deletearray, "b") \
    CALL(tc_deletearray_sized, "b") CALL(tc_deletearray_nothrow, "b") \
    CALL(tc_deletearray_aligned, "b") CALL(tc_deletearray_sized_aligned, "b") \
    CALL(tc_deletearray_aligned_nothrow, "b")

/* mimalloc has these plain, and also for a heap that is given first. */
#define MIMALLOC_FAMILY(CALL, mi, heap) \
    CALL(mi##malloc, heap "s") CALL(mi##zalloc, heap "s") CALL(mi##calloc, heap "ns") \
    CALL(mi##mallocn, heap "ns") CALL(mi##malloc_small, heap "s") \
    CALL(mi##zalloc_small, heap "s") CALL(mi##malloc_aligned, heap "sa") \
    CALL(mi##malloc_aligned_at, heap "sa") CALL(mi##zalloc_aligned, heap "sa") \
    CALL(mi##zalloc_aligned_at, heap "sa") CALL(mi##calloc_aligned, heap "nsa") \
    CALL(mi##calloc_aligned_at, heap "nsa") CALL(mi##realloc, heap "bs") \
    CALL(mi##reallocn, heap "bns") CALL(mi##reallocf, "~" heap "bs") \
    CALL(mi##realloc_aligned, heap "bs") CALL(mi##realloc_aligned_at, heap "bs") \
    CALL(mi##rezalloc, heap "bs") CALL(mi##rezalloc_aligned, heap "bs") \
    CALL(mi##rezalloc_aligned_at, heap "bs") CALL(mi##recalloc, heap "bns") \
    CALL(mi##recalloc_aligned, heap "bns") CALL(mi##recalloc_aligned_at, heap "bns") \
    CALL(mi##strdup, heap "t") CALL(mi##strndup, heap "t") CALL(mi##realpath, heap "tu")

#define MIMALLOC_CALLS(CALL) \
    MIMALLOC_FAMILY(CALL, mi_, "") MIMALLOC_FAMILY(CALL, mi_heap_, "-") \
    MIMALLOC_FAMILY(CALL, mi_theap_, "-") \
    CALL(mi_memalign, "as") CALL(mi_aligned_alloc, "as") CALL(mi_posix_memalign, "oas") \
    CALL(mi_valloc, "s") CALL(mi_pvalloc, "g") CALL(mi_reallocarray, "bns") \
    CALL(mi_reallocarr, "pns") CALL(mi_aligned_recalloc, "bns") \
    CALL(mi_aligned_offset_recalloc, "bns") CALL(mi_expand, "^bs") CALL(mi__expand, "^bs") \
    CALL(mi_mbsdup, "t") CALL(mi_wcsdup, "w") CALL(mi_dupenv_s, "o-t") \
    CALL(mi_wdupenv_s, "o-w") CALL(mi_umalloc, "s") CALL(mi_ucalloc, "ns") \
    CALL(mi_urealloc, "bs") CALL(mi_umalloc_aligned, "sa") CALL(mi_uzalloc_aligned, "sa") \
    CALL(mi_umalloc_small, "s") CALL(mi_uzalloc_small, "s") CALL(mi_ufree, "b") \
    CALL(mi_free, "b") CALL(mi_cfree, "b") CALL(mi_free_size, "b") CALL(mi_free_aligned, "b") \
    CALL(mi_free_size_aligned, "b") CALL(mi_free_small, "b") CALL(mi_free_small_nonnull, "b") \
    CALL(mi_free_small_local, "b") CALL(mi_free_small_local_nonnull, "b") \
    CALL(mi_new, "!s") CALL(mi_new_aligned, "!sa") CALL(mi_new_nothrow, "!s") \
    CALL(mi_new_aligned_nothrow, "!sa") CALL(mi_new_n, "!ns") CALL(mi_new_realloc, "!bs") \
    CALL(mi_new_reallocn, "!bns") CALL(mi_heap_alloc_new, "!-s") \
    CALL(mi_heap_alloc_new_n, "!-ns") CALL(mi_heap_try_new, "!-s") \
    CALL(mi_theap_alloc_new, "!-s") CALL(mi_theap_alloc_new_n, "!-ns") \
    CALL(mi_theap_alloc_new_nothrow, "!-s")

/* CPython compiles mimalloc together with these, so its own calls of mi_malloc may be inlined. */
#define CPYTHON_CALLS(CALL) \
    CALL(_PyObject_MiMalloc, "-s") CALL(_PyObject_MiCalloc, "-ns") \
    CALL(_PyObject_MiRealloc, "-bs") CALL(_PyObject_MiFree, "-b") CALL(_PyMem_MiMalloc, "-s") \
    CALL(_PyMem_MiCalloc, "-ns") CALL(_PyMem_MiRealloc, "-bs") CALL(_PyMem_MiFree, "-b")

/* The ways into Rust's #[global_allocator]. */
#define RUST_CALLS(CALL) \
    CALL(__rust_alloc, "s") CALL(__rust_alloc_zeroed, "s") CALL(__rust_realloc, "b--s") \
    CALL(__rust_dealloc, "b")

#define ALLOCATORS_CALLS(CALL) \
    STANDARD_CALLS(CALL) REPLACED_CALLS(CALL) JEMALLOC_CALLS(CALL) TCMALLOC_CALLS(CALL) \
    MIMALLOC_CALLS(CALL)
/* clang-format on */
