#include "preload/process/filing.h"

#include <errno.h>

#include "preload/process/relatives.h"
#include "preload/record/blocks.h"
#include "preload/record/ledger.h"
#include "preload/record/pages.h"

enum {
    GRACE_NS = 10000000, /* A shell's child has called exec by then. */
    KEEPER_SILENCE_NS = 1000000000,
};

static int refusal; /* Under the lock. */

static void inherit_block(struct block block)
{
    ledger_inherit(block.row, block.size);
}

int filing_now(void)
{
    if (recorder.filed)
        return 0;
    recorder_lock();
    if (!recorder.filed && !refusal) {
        if (recorder.first_own_row) {
            blocks_visit(inherit_block);
            pages_inherit();
        }
        refusal = recorder.sandboxed ? EPERM : store_file();
        if (refusal && recorder.pid != recorder.plan->root_pid)
            relatives_count_lost(1);
    }
    int result = refusal;
    recorder_unlock();
    return result;
}

bool filing_is_wanted(void)
{
    const struct rec_header *header = recorder.header;
    return ledger_added_bytes() >= REC_WORTH_KEEPING_BYTES ||
           recorder.plan->options.trace_children != CHILDREN_AUTO ||
           recorder.pid == recorder.plan->root_pid || header->counts[REC_FAILED_ALLOCATIONS] ||
           header->counts[REC_LABELS];
}

void filing_review(uint64_t time_ns)
{
    if (filing_is_wanted() && !refusal &&
        (time_ns >= GRACE_NS || recorder.header->added_bytes >= REC_WORTH_KEEPING_BYTES))
        filing_now();
}

bool filing_has_keeper(void)
{
    const struct rec_header *header = recorder.header;
    return header->keeper_pid > 0 &&
           recorder_time_ns() < header->keeper_seen_ns + KEEPER_SILENCE_NS;
}

void filing_after_fork(void)
{
    refusal = 0;
}
