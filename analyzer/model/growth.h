/* Growth: memory that rises steadily through the run, start-up and teardown aside. It is worked out
 * for each site, so it adds up over functions like any other figure. */
#pragma once

#include "analyzer/model/profile.h"

struct growth {
    int64_t bytes_per_second; /* Of all sites. UNMEASURED without a clock, or for a short run. */
    int64_t *site_rates;      /* Bytes a second by site; 0 for a site that is not growing. */
};

struct growth growth_measure(const struct profile *profile);
void growth_free(struct growth *growth);
