#include "preload/mappings/table.h"

#include "common/epochs.h"
#include "preload/count/ledger.h"
#include "preload/mappings/ranges.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/treap.h"
#include "preload/store/owner.h"

struct tree_entry {
    struct treap_node node;
    struct mapping mapping; /* Its range is empty while the entry is unused. */
    uint64_t ticket;
    unsigned lineage; /* Of the recording that shows it, plus one; or 0. */
    uint32_t range_id;
    struct tree_entry *older, *next_unused;
};

/* Under the lock. */
static struct {
    struct treap_node *tree;
    struct tree_entry *newest, *unused;
    int64_t bytes;
    bool is_changing;

    /* What the recording of this lineage shows. */
    unsigned lineage;
    int64_t shown_bytes, added_bytes;
} table;

static _Atomic uint64_t tickets;

static int64_t size_of(const struct mapping *mapping)
{
    return (int64_t)(mapping->range.end - mapping->range.start);
}

static struct tree_entry *entry_up_to(uintptr_t address)
{
    return (struct tree_entry *)treap_up_to(table.tree, address);
}

/* Another thread of the parent was changing the tree as this process was forked. */
static void rebuild(void)
{
    table.tree = NULL;
    table.unused = NULL;
    table.bytes = 0;
    for (struct tree_entry *entry = table.newest; entry; entry = entry->older) {
        const struct tree_entry *before = entry_up_to(entry->mapping.range.end - 1);
        if (size_of(&entry->mapping) <= 0 || entry->node.key != entry->mapping.range.start ||
            (before && before->mapping.range.end > entry->node.key)) {
            entry->mapping = (struct mapping){0};
        } else {
            treap_add(&table.tree, &entry->node);
            table.bytes += size_of(&entry->mapping);
        }
    }
}

static void begin(void)
{
    lock_take();
    if (table.is_changing)
        rebuild();
    table.is_changing = true;
    keep_order();
}

static void end(void)
{
    keep_order();
    table.is_changing = false;
    lock_release();
}

static bool is_shown(const struct tree_entry *entry)
{
    return owner_has_recording() && entry->lineage == owner_lineage() + 1;
}

static void count_shown(const struct mapping *mapping, int64_t bytes, uint32_t epoch)
{
    if (mapping->origin.kind == REC_RANGE_ALLOCATORS)
        return;
    if (table.lineage != owner_lineage())
        table.shown_bytes = table.added_bytes = 0;
    table.lineage = owner_lineage();
    ranges_log_change(mapping->origin, bytes, epoch);
    table.shown_bytes += bytes;
    if (mapping->is_writable && mapping->origin.thread != REC_THREAD_INHERITED)
        table.added_bytes += bytes;
    struct rec_mappings *shown = &owner_header()->mappings;
    if (table.shown_bytes > (int64_t)shown->peak_bytes)
        shown->peak_bytes = (uint64_t)table.shown_bytes;
    if (table.added_bytes > (int64_t)shown->added_bytes)
        shown->added_bytes = (uint64_t)table.added_bytes;
}

static void show(struct tree_entry *entry, uint32_t epoch)
{
    if (!owner_header()->mappings.are_followed)
        return;
    entry->lineage = owner_lineage() + 1;
    entry->range_id = ranges_add(entry->mapping.range, entry->mapping.origin);
    count_shown(&entry->mapping, size_of(&entry->mapping), epoch);
}

/* Returns the bytes that it has added. */
static int64_t insert(struct mapping mapping, uint64_t ticket, bool is_to_be_shown)
{
    if (size_of(&mapping) <= 0)
        return 0;
    struct tree_entry *entry = table.unused;
    if (entry) {
        table.unused = entry->next_unused;
    } else if ((entry = memory_take(sizeof *entry))) {
        entry->older = table.newest;
        keep_order();
        table.newest = entry;
    } else {
        return 0;
    }
    entry->node.key = mapping.range.start;
    entry->ticket = ticket;
    entry->lineage = 0;
    keep_order();
    entry->mapping = mapping;
    treap_add(&table.tree, &entry->node);
    table.bytes += size_of(&mapping);
    if (is_to_be_shown)
        show(entry, epoch_now(owner_header()));
    return size_of(&mapping);
}

void mappings_book(struct thread_state *self, uint32_t row, int64_t bytes, int64_t ranges)
{
    if (!row || !self)
        return;
    if (bytes < 0)
        live_fall(&self->live, -bytes);
    ledger_book(self, row,
                (struct entry){.bytes = bytes,
                               .time = __builtin_llabs(bytes),
                               .allocations = (ranges > 0),
                               .frees = (ranges < 0),
                               .size = bytes > 0 ? (uint64_t)bytes : 0});
    if (bytes > 0)
        live_rise(&self->live, bytes);
}

/* What lies on either side of the range stays. */
static void cut(struct thread_state *self, struct tree_entry *entry, struct address_range gone)
{
    struct mapping old = entry->mapping, below = old, above = old;
    uint64_t ticket = entry->ticket;
    bool was_shown = is_shown(entry);
    if (was_shown) {
        ranges_remove(entry->range_id);
        count_shown(&old, -size_of(&old), epoch_now(owner_header()));
    }
    treap_remove(&table.tree, &entry->node);
    table.bytes -= size_of(&old);
    entry->mapping = (struct mapping){0};
    entry->next_unused = table.unused;
    table.unused = entry;

    below.range.end = gone.start;
    above.range.start = gone.end;
    int64_t lower = insert(below, ticket, was_shown), upper = insert(above, ticket, was_shown);
    mappings_book(self, old.row, lower + upper - size_of(&old), (lower > 0) + (upper > 0) - 1);
}

static void remove_range(struct thread_state *self, struct address_range gone, uint64_t ticket)
{
    struct tree_entry *entry;
    for (uintptr_t limit = gone.end; limit > gone.start && (entry = entry_up_to(limit - 1)) &&
                                     entry->mapping.range.end > gone.start;) {
        limit = entry->node.key;
        if (entry->ticket <= ticket)
            cut(self, entry, gone);
    }
}

void mappings_add(struct thread_state *self, struct mapping mapping)
{
    begin();
    remove_range(self, mapping.range, UINT64_MAX);
    int64_t bytes = insert(mapping, ++tickets, owner_has_recording());
    if (bytes)
        mappings_book(self, mapping.row, bytes, 1);
    end();
}

uint64_t mappings_ticket(void)
{
    return tickets;
}

void mappings_remove(struct thread_state *self, struct address_range range, uint64_t ticket)
{
    if (!ticket)
        return;
    begin();
    remove_range(self, range, ticket);
    end();
}

struct mapping mappings_up_to(uintptr_t address)
{
    begin();
    const struct tree_entry *entry = entry_up_to(address);
    struct mapping found = entry ? entry->mapping : (struct mapping){0};
    end();
    return found;
}

int64_t mappings_bytes(void)
{
    return table.bytes;
}

void mappings_inherit(void)
{
    begin();
    for (struct tree_entry *entry = table.newest; entry; entry = entry->older) {
        struct mapping *mapping = &entry->mapping;
        if (mapping->row) {
            ledger_inherit(mapping->row, (struct weight){size_of(mapping), 0, 1});
        } else if (size_of(mapping) > 0 && !is_shown(entry)) {
            if (owner_header()->inherited_bytes >= 0)
                mapping->origin.thread = REC_THREAD_INHERITED;
            show(entry, 0);
        }
    }
    end();
}
