#include "preload/lifecycle/filing.h"

#include "common/worth.h"
#include "preload/count/samples.h"
#include "preload/lifecycle/pages.h"
#include "preload/lifecycle/start.h"
#include "preload/lifecycle/threads.h"
#include "preload/store/file.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"
#include "preload/system/kernel.h"

enum {
    GRACE_NS = 10000000, /* A shell's child has called exec by then. */
    KEEPER_SILENCE_NS = 1000000000,
};

static _Atomic int refusal;

static void inherit_block(uintptr_t address, struct block block)
{
    (void)address;
    ledger_inherit(block.row, ledger_weigh(block.size));
}

static void inherit_sample(uintptr_t address, struct block block)
{
    (void)address;
    ledger_inherit(block.row, samples_weigh(block));
}

bool filing_is_settled(void)
{
    return file_exists() || refusal;
}

int filing_now(void)
{
    if (filing_is_settled())
        return refusal;
    threads_lock_alone();
    if (!filing_is_settled() && owner_has_recording()) {
        if (owner_header()->inherited_bytes >= 0) {
            blocks_visit(inherit_block);
            samples_visit(inherit_sample);
            pages_inherit();
            ledger_close_inheritance();
        }
        refusal = file_create();
        if (refusal && !owner_is_first_process())
            relatives_count_lost(1);
    }
    threads_unlock();
    return filing_is_settled() ? refusal : ESRCH;
}

bool filing_is_wanted(void)
{
    ledger_show_added_bytes();
    return worth_keeping(owner_header(), plan);
}

void filing_review(uint64_t time_ns)
{
    ledger_show_added_bytes();
    if (!filing_is_settled() && filing_is_wanted() &&
        (time_ns >= GRACE_NS || worth_added_bytes(owner_header()) >= WORTH_KEEPING_BYTES))
        filing_now();
}

void filing_while_possible(hook_frame frame)
{
    if (!start_catch_up(frame[1]) || !owner_is_caller())
        return;
    if (!writer_hook_under_way())
        filing_now();
    file_lengthen_for_good();
}

bool filing_has_keeper(void)
{
    const struct rec_header *header = owner_header();
    return header->keeper_pid > 0 && owner_time_ns() < header->keeper_seen_ns + KEEPER_SILENCE_NS;
}

void filing_after_fork(void)
{
    refusal = 0;
}
