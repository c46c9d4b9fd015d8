#include "preload/process/file_policy.h"

#include "common/keep_policy.h"
#include "preload/count/ledger.h"
#include "preload/os/kernel.h"
#include "preload/process/feature.h"
#include "preload/process/start.h"
#include "preload/process/threads.h"
#include "preload/store/file.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"

enum {
    GRACE_NS = 10000000, /* A shell's child has called exec by then. */
    MONITOR_SILENCE_NS = 1000000000,
};

static _Atomic int refusal;

static void inherit_block(uintptr_t address, struct block block)
{
    ledger_inherit(block.row, ledger_weigh_block(block));
    if (block.size >= REC_RANGED_BLOCK_BYTES && !block.has_ignored_bytes)
        FEATURES_ANNOUNCE(large_block_begins, (address, block));
}

bool file_policy_is_settled(void)
{
    return file_exists() || refusal;
}

/* A process may have a recording on file and yet get no profile, as a threaded one does. Only a
 * monitor reads such a recording, so without one the process keeps its slot. */
static bool counts_as_small(void)
{
    return !file_exists() || (!plan->launcher_pid && !keep_policy_keeps(owner_header(), plan));
}

int file_create_now(void)
{
    if (file_policy_is_settled())
        return refusal;
    threads_lock_alone();
    if (!file_policy_is_settled() && owner_has_recording()) {
        if (owner_header()->inherited_bytes >= 0) {
            blocks_visit(inherit_block);

            FEATURES_ANNOUNCE(inherit, ());
            ledger_close_inheritance();
        }
        refusal = file_create();
        if (!counts_as_small())
            relatives_withdraw_small_heap();
        else if (refusal && !owner_is_first_process())
            relatives_count_lost(1);
    }
    threads_unlock();
    return file_policy_is_settled() ? refusal : ESRCH;
}

bool file_policy_is_wanted(void)
{
    ledger_show_added_bytes();
    return keep_policy_keeps(owner_header(), plan);
}

void file_policy_review(uint64_t time_ns)
{
    ledger_show_added_bytes();
    /* A child that is killed with no file would pass for one that has lost nothing. */
    if (!file_policy_is_settled() && file_policy_is_wanted() &&
        (time_ns >= GRACE_NS || plan->options.leak_check ||
         keep_policy_added_bytes(owner_header()) >= KEEP_POLICY_BYTES))
        file_create_now();
    if (counts_as_small())
        relatives_show_small_heap(time_ns);
    else
        relatives_withdraw_small_heap();
}

void file_create_while_possible(hook_frame frame)
{
    if (!start_catch_up(frame[1]) || !owner_is_caller())
        return;
    if (!thread_state_hook_under_way())
        file_create_now();
    file_lengthen_for_good();
}

bool file_policy_has_monitor(void)
{
    const struct rec_header *header = owner_header();
    return header->monitor_pid > 0 &&
           owner_time_ns() < header->monitor_seen_ns + MONITOR_SILENCE_NS;
}

void file_policy_after_fork(void)
{
    refusal = 0;
    relatives_after_fork();
}
