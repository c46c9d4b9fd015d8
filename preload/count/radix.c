#include "preload/count/radix.h"

#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"

enum { BATCH_BYTES = 32 << 10, MAX_BATCH = 64 };

bool radix_start(struct radix *radix, struct radix_shape shape)
{
    radix->top = memory_map_sparse(radix_top_size(shape) * shape.planes * sizeof(void *), 0);
    return radix->top != NULL;
}

/* A growing heap needs leaves too often to lock for each, so they are taken in batches. The word
 * holds the next leaf's address, with the number left in the low bits that alignment frees. */
static char *take_leaf(struct radix *radix, size_t leaf_size)
{
    uintptr_t seen = radix->batch;
    while (seen % MAX_BATCH > 0)
        if (atomic_compare_exchange_weak(&radix->batch, &seen, seen + leaf_size - 1))
            return (char *)(seen - seen % MAX_BATCH);
    size_t count = BATCH_BYTES / leaf_size;
    char *leaves = memory_take(count * leaf_size);
    if (leaves)
        radix->batch = (uintptr_t)leaves + leaf_size + count - 1;
    return leaves;
}

/* The address of the first slot in the same plane, among 2^bits granules. */
static uintptr_t first_address(struct radix_shape shape, uintptr_t address, unsigned bits)
{
    uintptr_t span = (uintptr_t)1 << (shape.granule_bits + bits);
    return (address & -span) | (address & (shape.planes - 1) << 3);
}

static struct branch *make_branch(struct radix *radix, struct radix_shape shape, uintptr_t address)
{
    _Atomic(struct branch *) *place = &radix->top[radix_top_index(shape, address)];
    if (*place)
        return *place;
    lock_take();
    struct branch *branch = *place ? NULL : memory_map_sparse(sizeof *branch, 3 * page_size);
    if (branch) {
        branch->older = radix->newest_branch;
        branch->start = first_address(shape, address, LEAF_BITS + BRANCH_BITS);
        radix->newest_branch = branch;
        *place = branch;
    }
    lock_release();
    return *place;
}

void *radix_make(struct radix *radix, struct radix_shape shape, uintptr_t address,
                 leaf_visitor *prepare)
{
    struct branch *branch = make_branch(radix, shape, address);
    size_t index = radix_leaf_index(shape, address);
    if (branch && !branch->leaves[index]) {
        char *leaf = take_leaf(radix, LEAF_SLOTS * shape.slot_size), *none = NULL;
        if (leaf && prepare)
            prepare(leaf, first_address(shape, address, LEAF_BITS), NULL);
        branch->used_pages[index / LEAVES_PER_PAGE] = true;
        atomic_compare_exchange_strong(&branch->leaves[index], &none, leaf);
    }
    return radix_find(radix, shape, address);
}

void radix_visit(const struct radix *radix, struct radix_shape shape, leaf_visitor *visit,
                 void *context)
{
    for (const struct branch *branch = radix->newest_branch; branch; branch = branch->older) {
        for (size_t i = 0; i < BRANCH_LEAVES; i++) {
            if (!branch->used_pages[i / LEAVES_PER_PAGE])
                i += LEAVES_PER_PAGE - 1;
            else if (branch->leaves[i])
                visit(branch->leaves[i], branch->start + (i << (shape.granule_bits + LEAF_BITS)),
                      context);
        }
    }
}
