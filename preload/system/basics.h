/* What every part of the library uses. */
#pragma once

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

/* A frame pointer: the caller's own, then the return address. Taking it makes the hook keep one. */
typedef const uintptr_t *hook_frame;
#define HOOK_FRAME ((hook_frame)__builtin_frame_address(0))

struct address_range {
    uintptr_t start, end;
};

static inline bool range_holds(struct address_range range, uintptr_t address)
{
    return address - range.start < range.end - range.start;
}

/* Reads an atomic that no other thread writes. A plain read can be folded into a comparison. */
#define own_read(object) (*(const __typeof__((void)0, (object)) *)&(object))

/* Keeps the compiler from moving memory accesses across, and costs no instruction. */
HOT void keep_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
