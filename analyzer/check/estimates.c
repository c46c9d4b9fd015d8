#include "analyzer/check/estimates.h"

#include <math.h>

#include "analyzer/model/estimates.h"

static int64_t longest_interval(const struct subject subjects[SIDES])
{
    int64_t longest = 0;
    for (int side = 0; side < SIDES; side++)
        if (subjects[side].profile && subjects[side].profile->sampling.interval_bytes > longest)
            longest = subjects[side].profile->sampling.interval_bytes;
    return longest;
}

enum verdict_kind weigh_against_limit(struct checked *checked, const struct subject subjects[SIDES],
                                      const struct weights *weights, int64_t limit,
                                      int64_t limit_margin)
{
    if (weights->margin == UNMEASURED && limit_margin == UNMEASURED)
        return weights->total <= limit ? VERDICT_PASS : VERDICT_FAIL;
    int64_t ceiling = subjects[SIDE_NEW].profile->sampling.usable_peak_bytes;
    if (weights->margin != UNMEASURED && weights->unit == UNIT_BYTES &&
        limit_margin == UNMEASURED && ceiling != UNMEASURED && ceiling <= limit)
        return VERDICT_PASS;
    int64_t margin = (int64_t)fmin(
        hypot(fmax(0, (double)weights->margin), fmax(0, (double)limit_margin)), 0x1p62);
    int64_t excess = weights->total - limit;
    if (excess > margin || -excess >= margin)
        return excess > 0 ? VERDICT_FAIL : VERDICT_PASS;
    int64_t interval = interval_for_margin(longest_interval(subjects), margin, llabs(excess) / 2);
    array_push(&checked->notes,
               xasprintf("the margin of sampling lies across the limit; --sample=%s %s decide it",
                         sample_option_text(interval).text, interval ? "should" : "would"));
    return VERDICT_OPEN;
}
