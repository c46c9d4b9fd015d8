#include "preload/record/blocks.h"

#include "preload/base/memory.h"

enum { LEAVES_PER_BATCH = 8, SLOT_SPAN = 1 << SLOT_SHIFT, POINTERS_PER_PAGE = 512 };

_Atomic(leaf_pointer *) block_branches[BRANCHES];
uintptr_t block_plane_mask;

static size_t leaves_per_branch(void)
{
    return BRANCH_LEAVES * (block_plane_mask + 1);
}

/* Both levels are nearly empty, so each has a flag for every page in use, and a visit touches only
 * those. A branch's flags follow its leaves. */
static _Atomic bool used_pages_of_branches[BRANCHES / POINTERS_PER_PAGE];

static _Atomic bool *used_pages_of_leaves(leaf_pointer *branch)
{
    return (_Atomic bool *)(branch + leaves_per_branch());
}

/* A growing heap needs leaves too often to lock for each, so they are taken in batches. The word
 * holds the next leaf's address, with the number left in the low bits that alignment frees. */
static struct slot *take_leaf(void)
{
    static _Atomic uintptr_t batch;
    const size_t leaf_size = LEAF_SLOTS * sizeof(struct slot);
    uintptr_t seen = batch;
    while (seen % LEAVES_PER_BATCH > 0)
        if (atomic_compare_exchange_weak(&batch, &seen, seen + leaf_size - 1))
            return (struct slot *)(seen - seen % LEAVES_PER_BATCH);
    struct slot *leaves = memory_take(LEAVES_PER_BATCH * leaf_size);
    if (leaves)
        batch = (uintptr_t)leaves + leaf_size + LEAVES_PER_BATCH - 1;
    return leaves;
}

__attribute__((noinline)) struct slot *slot_make(uintptr_t address)
{
    size_t top = (address >> BRANCH_SHIFT) % BRANCHES, count = leaves_per_branch();
    _Atomic(leaf_pointer *) *branch = &block_branches[top];
    if (!*branch) {
        used_pages_of_branches[top / POINTERS_PER_PAGE] = true;
        recorder_lock();
        if (!*branch)
            *branch =
                memory_map_sparse(count * sizeof(leaf_pointer) + count / POINTERS_PER_PAGE, 12288);
        recorder_unlock();
    }
    if (!*branch)
        return NULL;
    leaf_pointer *leaf = &(*branch)[leaf_index(address)];
    struct slot *none = NULL;
    used_pages_of_leaves(*branch)[leaf_index(address) / POINTERS_PER_PAGE] = true;
    if (!*leaf)
        atomic_compare_exchange_strong(leaf, &none, take_leaf());
    return slot_find(address);
}

void blocks_set_huge_size(uintptr_t address, uint64_t size)
{
    for (int half = 0; half < 2; half++) {
        address += SLOT_SPAN;
        struct slot *slot = slot_make(address);
        if (slot)
            slot->size = (uint32_t)(size >> 32 * half);
    }
}

uint64_t blocks_huge_size(uintptr_t address)
{
    uint64_t size = 0;
    for (int half = 0; half < 2; half++) {
        address += SLOT_SPAN;
        const struct slot *slot = slot_find(address);
        if (slot)
            size |= (uint64_t)slot->size << 32 * half;
    }
    return size;
}

static void visit_leaf(const struct slot *leaf, uintptr_t address, void (*visit)(struct block))
{
    for (const struct slot *slot = leaf; slot < leaf + LEAF_SLOTS; slot++, address += SLOT_SPAN) {
        uint32_t row = slot->row & ~SLOT_WATCHED;
        if (row)
            visit((struct block){row,
                                 slot->size == SLOT_HUGE ? blocks_huge_size(address) : slot->size});
    }
}

static void visit_branch(leaf_pointer *branch, uintptr_t address, void (*visit)(struct block))
{
    for (size_t i = 0; i < leaves_per_branch(); i++) {
        if (!used_pages_of_leaves(branch)[i / POINTERS_PER_PAGE])
            i += POINTERS_PER_PAGE - 1;
        else if (branch[i])
            visit_leaf(branch[i],
                       address | (i % BRANCH_LEAVES) << LEAF_SHIFT | (i / BRANCH_LEAVES) << 3,
                       visit);
    }
}

void blocks_visit(void (*visit)(struct block block))
{
    for (uintptr_t top = 0; top < BRANCHES; top++) {
        if (!used_pages_of_branches[top / POINTERS_PER_PAGE])
            top += POINTERS_PER_PAGE - 1;
        else if (block_branches[top])
            visit_branch(block_branches[top], top << BRANCH_SHIFT, visit);
    }
}
