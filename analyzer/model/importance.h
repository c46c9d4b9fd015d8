/* Which of a run's processes matters most. Whatever picks one asks here: the closing lines, the
 * launcher when it keeps only some, a bare `report`, and `top` or `snapshot` given a launcher. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct importance {
    /* Its peak, less what it inherited through fork; or, if that is more, what was resident in the
     * private and shared mappings that it made. */
    int64_t added_bytes;
    bool was_refused; /* One of its allocations failed. */
};

/* Takes the figures of a profile's summary, of which all but the first may be UNMEASURED. */
static inline struct importance importance_of(int64_t peak_bytes, int64_t inherited_bytes,
                                              int64_t failed_allocations, int64_t in_mappings)
{
    enum { SMALLEST_MAPPED_BYTES = 4 << 20 };
    bool inherits = inherited_bytes > 0 && inherited_bytes <= peak_bytes;
    int64_t added = peak_bytes - (inherits ? inherited_bytes : 0);
    bool is_mapper = in_mappings > added && in_mappings >= SMALLEST_MAPPED_BYTES;
    return (struct importance){is_mapper ? in_mappings : added, failed_allocations > 0};
}

/* A process that was refused memory matters more than any that was not; then the larger does. */
static inline bool matters_more(struct importance one, struct importance other)
{
    return one.was_refused != other.was_refused ? one.was_refused
                                                : one.added_bytes > other.added_bytes;
}
