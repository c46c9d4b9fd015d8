/* A slot for each granule of the address space, found with two loads and no lock or search.
 * Leaves are made as addresses come into use, and stay. */
#pragma once

#include "preload/os/basics.h"
#include "process_layout.h"

enum { ADDRESS_BITS = 48 };

/* Callers pass a constant, so that it is folded into their code. Where blocks may start closer than
 * a granule, there are four planes, for addresses 8 bytes apart. */
struct radix_shape {
    unsigned granule_bits, slot_size, planes;
};

struct radix {
    _Atomic(struct branch *) *_Atomic top;
    struct branch *_Atomic newest_branch;
    _Atomic uintptr_t batch;
};

HOT size_t radix_top_size(struct radix_shape shape)
{
    return (size_t)1 << (ADDRESS_BITS - BRANCH_BITS - LEAF_BITS - shape.granule_bits);
}

HOT size_t radix_top_index(struct radix_shape shape, uintptr_t address)
{
    size_t index =
        (address >> (shape.granule_bits + LEAF_BITS + BRANCH_BITS)) % radix_top_size(shape);
    return index * shape.planes + (address >> 3 & (shape.planes - 1));
}

HOT size_t radix_leaf_index(struct radix_shape shape, uintptr_t address)
{
    return (address >> (shape.granule_bits + LEAF_BITS)) % BRANCH_LEAVES;
}

/* NULL where there is no leaf. */
HOT void *radix_find(const struct radix *radix, struct radix_shape shape, uintptr_t address)
{
    _Atomic(struct branch *) *top = atomic_load_explicit(&radix->top, memory_order_relaxed);
    const struct branch *branch =
        atomic_load_explicit(&top[radix_top_index(shape, address)], memory_order_acquire);
    if (unlikely(!branch))
        return NULL;
    char *leaf = atomic_load_explicit(&branch->leaves[radix_leaf_index(shape, address)],
                                      memory_order_acquire);
    if (unlikely(!leaf))
        return NULL;
    char *slot = leaf + (address >> shape.granule_bits) % LEAF_SLOTS * shape.slot_size;
    if (!slot)
        __builtin_unreachable();
    return slot;
}

/* These return false, or NULL, when memory has run out. */
bool radix_start(struct radix *radix, struct radix_shape shape);

/* Finds the slot, making its leaf if need be. `prepare` may be NULL; it sees a new leaf, and the
 * address of its first slot, before any other thread does. */
typedef void leaf_visitor(void *leaf, uintptr_t address, void *context);
void *radix_make(struct radix *radix, struct radix_shape shape, uintptr_t address,
                 leaf_visitor *prepare);

void radix_visit(const struct radix *radix, struct radix_shape shape, leaf_visitor *visit,
                 void *context);
