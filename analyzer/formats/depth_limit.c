#include "analyzer/formats/depth_limit.h"

#include "analyzer/formats/input_limits.h"

/* A Massif tree adds its root, and the line for what is below the threshold. */
enum { DEEPEST = LIMIT_DEPTH - 2 };

/* Flags the frames of the stacks that are too deep if no frame has more than `most` calls. */
static bool find_too_deep(const struct profile *profile, uint32_t most, bool *frames)
{
    const struct stack *stacks = profile->stacks.items;
    size_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    for (size_t id = 1; id < profile->stacks.count; id++) {
        uint32_t calls = profile->frames.items[stacks[id].frame].location_count;
        depths[id] = depths[stacks[id].caller] + (calls == 0 ? 1 : calls < most ? calls : most);
    }
    bool found = false;
    for (size_t id = profile->stacks.count; id-- > 1;) {
        if (depths[id] <= DEEPEST)
            continue;
        found = frames[stacks[id].frame] = true;
        depths[stacks[id].caller] = depths[id];
    }
    free(depths);
    return found;
}

/* Keeps the innermost calls, and the function that they were all inlined in. */
static void thin_frame(struct profile *profile, struct frame *frame, uint32_t most)
{
    uint32_t first = frame->first_location, last = first + frame->location_count - 1;
    frame->first_location = (uint32_t)profile->locations.count;
    frame->location_count = most;
    for (uint32_t i = 0; i < most; i++) {
        struct location location = profile->locations.items[i + 1 < most ? first + i : last];
        array_push(&profile->locations, location);
    }
}

void profile_fit_depth_limit(struct profile *profile)
{
    uint32_t most = 0;
    for (size_t id = 0; id < profile->frames.count; id++)
        if (profile->frames.items[id].location_count > most)
            most = profile->frames.items[id].location_count;
    bool *involved = xcalloc(profile->frames.count, sizeof *involved);
    while (most > 1 && find_too_deep(profile, most, involved))
        most -= 1 + most / 8;
    int64_t thinned = 0;
    for (size_t id = 0; id < profile->frames.count; id++) {
        if (involved[id] && profile->frames.items[id].location_count > most) {
            thin_frame(profile, &profile->frames.items[id], most);
            thinned++;
        }
    }
    free(involved);
    if (thinned > 0)
        profile_warn(profile, "inlined_calls_dropped", thinned,
                     "some stacks have over %d calls, so their frames show at most %u inlined ones",
                     LIMIT_DEPTH, most - 1);
}
