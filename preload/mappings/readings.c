#include "preload/mappings/readings.h"

#include "common/epochs.h"
#include "common/residency.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/process/file_policy.h"
#include "preload/store/file.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/store/store.h"

enum {
    SMALLEST_RELEASE_BYTES = 256 << 10,
    /* A look takes about 20 microseconds. The gap between two grows with the run, except before a
     * release so large that filling it took far longer. */
    SHORTEST_GAP_NS = 500000,
    LONGEST_GAP_NS = 8000000,
    GAP_FRACTION = 16,
    HUGE_RELEASE_BYTES = 16 << 20,
};

static _Atomic uint64_t looked_ns;

static struct rec_range *range_at(void *context, uint32_t id)
{
    (void)context;
    return store_record(id);
}

static bool may_look(void)
{
    return owner_state() == OWNER_RECORDING && file_exists() && !plan->options.pages_as_heap &&
           !lock_is_held();
}

static void read_if_due(enum residency_moment moment)
{
    struct rec_header *header = owner_header();
    enum rec_budget budget = residency_due(header, moment);
    if (budget == REC_BUDGETS)
        return;
    /* The lock keeps out signal handlers, which might jump away or fork with files open here. */
    lock_take();
    residency_read(&(struct residency_source){header, OWN_PROC "/", true, range_at, NULL}, budget);
    lock_release();
}

static void look(enum residency_moment moment)
{
    if (gauges_read_status(owner_header(), OWN_PROC "/status"))
        read_if_due(moment);
    looked_ns = owner_time_ns();
}

void readings_before_release(uint64_t size)
{
    if (size < SMALLEST_RELEASE_BYTES || !may_look())
        return;
    const struct rec_header *header = owner_header();
    uint64_t now = owner_time_ns(), gap = size < HUGE_RELEASE_BYTES ? now / GAP_FRACTION : 0;
    gap = gap < SHORTEST_GAP_NS ? SHORTEST_GAP_NS : gap < LONGEST_GAP_NS ? gap : LONGEST_GAP_NS;
    int64_t seen = header->peak_gauges_live_bytes;
    if (now >= looked_ns + gap ||
        header->live_bytes > seen + seen / REC_NEAR_PEAK_FRACTION + SMALLEST_RELEASE_BYTES)
        look(RESIDENCY_LAST_CHANCE);
}

void readings_last_chance(void)
{
    if (may_look())
        look(RESIDENCY_LAST_CHANCE);
}

void readings_at_epoch(void)
{
    if (may_look() && !file_policy_has_monitor())
        read_if_due(RESIDENCY_IN_PASSING);
}

void readings_before_mapping(void)
{
    struct rec_header *header = owner_header();
    uint64_t now = owner_time_ns();
    if (now < header->next_time_ns || owner_state() != OWNER_RECORDING)
        return;
    if (may_look() && !file_policy_has_monitor() && now >= looked_ns + LONGEST_GAP_NS)
        look(RESIDENCY_IN_PASSING);
    epoch_close(header, now, now, 0);
}

void readings_after_fork(void)
{
    looked_ns = 0;
}
