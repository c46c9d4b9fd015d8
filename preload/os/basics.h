/* What every part of the library uses. */
#pragma once

#include "address_range.h"
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define NOT_INLINED __attribute__((noinline))
#define HOT static inline __attribute__((always_inline))
#define EXPORT __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))

/* Words in a hook's frame: its caller's frame pointer, then the return address, with no signature.
 * On x86-64 the hook's own frame pointer points at those, and the caller's stack follows. On
 * aarch64 they may lie anywhere in the frame, so they are copied, and the caller's stack pointer is
 * a third word. The copy lasts as long as the block that names HOOK_FRAME.
 *
 * HOOK_PLACE is that address, but does not make the compiler set a frame up. It serves to mark a
 * thread busy, and a walk can start from it only in a function that also names HOOK_FRAME. */
typedef const uintptr_t *hook_frame;

#if defined(__x86_64__)
enum { HOOK_FRAME_WORDS = 2 };
#define HOOK_FRAME ((hook_frame)__builtin_frame_address(0))
#define HOOK_PLACE ((hook_frame)__builtin_dwarf_cfa() - HOOK_FRAME_WORDS)
#else
#if __has_builtin(__builtin_sponentry)
#define CALLER_SP __builtin_sponentry() /* clang's __builtin_dwarf_cfa is the frame pointer. */
#else
#define CALLER_SP __builtin_dwarf_cfa()
#endif
enum { HOOK_FRAME_WORDS = 3 };
#define HOOK_FRAME                                                                                 \
    ((const uintptr_t[]){*(hook_frame)__builtin_frame_address(0),                                  \
                         (uintptr_t)__builtin_return_address(0), (uintptr_t)CALLER_SP})
#define HOOK_PLACE HOOK_FRAME
#endif

/* Reads an atomic that no other thread writes. A plain read can be folded into a comparison. */
#define own_read(object) (*(const __typeof__((void)0, (object)) *)&(object))

/* Keeps the compiler from moving memory accesses across, and costs no instruction. */
HOT void keep_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
