#include "analyzer/html/page_draft.h"

/* The sampled stacks have about this many frames in all. */
enum { FRAME_BUDGET = 600000, REFINEMENTS = 4 };

static uint32_t *stack_depths(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    const uint32_t *first_place = blame->index.by_frame.first;
    uint32_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.items[i];
        depths[i] = depths[stack.caller] + first_place[stack.frame + 1] - first_place[stack.frame];
    }
    return depths;
}

/* A site of at least this importance is always taken, and a lesser one in proportion. Each round
 * spends on the lesser ones what the others leave of the budget. */
static double sampling_step(const struct page_side *side)
{
    const struct profile *profile = side->blame->profile;
    uint32_t *depths = stack_depths(side->blame);
    double step = METRIC_COUNT + 2;
    for (int round = 0; round < REFINEMENTS && step > 0; round++) {
        double all_frames = 0;
        double frames_taken = 0;
        double lesser = 0;
        for (size_t i = 0; i < profile->sites.count; i++) {
            double depth = side->importance[i] > 0 ? depths[profile->sites.items[i].stack] : 0;
            all_frames += depth;
            if ((double)side->importance[i] >= step)
                frames_taken += depth;
            else
                lesser += depth * (double)side->importance[i];
        }
        if (all_frames <= FRAME_BUDGET)
            step = 0;
        else if (frames_taken < FRAME_BUDGET)
            step = lesser / (FRAME_BUDGET - frames_taken);
    }
    free(depths);
    return step;
}

struct sample page_sample_sites(const struct page *page)
{
    struct sample sample = {0};
    for (uint32_t i = 0; i < page->side_count; i++) {
        const struct page_side *side = &page->sides[i];
        double step = sampling_step(side);
        double passed = 0;
        for (size_t site = 0; site < side->blame->profile->sites.count; site++) {
            double weight = (double)side->importance[site];
            if (weight < step) {
                passed += weight;
                weight = passed < step ? 0 : step;
                passed -= weight;
            }
            uint32_t stack = side->blame->profile->sites.items[site].stack;
            if (weight > 0)
                array_push(&sample.sites, (struct sampled_site){i, stack, weight});
        }
    }
    return sample;
}

struct draft page_draft_tree(const struct page *page, const struct tree_kind *kind,
                             const struct sample *sample)
{
    struct draft draft = {0};
    struct id_map children = {0};
    ARRAY(uint32_t) places = {0};
    array_push(&draft.nodes, (struct draft_node){.place = NO_ID});
    for (size_t i = 0; i < sample->sites.count; i++) {
        struct sampled_site site = sample->sites.items[i];
        const struct blame *blame = page->sides[site.side].blame;
        places.count = 0;
        for (struct cursor at = blame_first(blame, site.stack); at.place != NO_ID;
             at = blame_next(blame, at))
            array_push(&places, at.place);
        uint32_t node = 0;
        for (size_t j = 0; j < places.count; j++) {
            uint32_t place = places.items[kind->top_down ? places.count - 1 - j : j];
            uint32_t parent = node;
            node = id_map_intern(&children, id_pair(parent, kind->place_keys[site.side][place]),
                                 (uint32_t)draft.nodes.count);
            if (node == draft.nodes.count)
                array_push(&draft.nodes, (struct draft_node){parent, site.side, place, 0});
            draft.nodes.items[node].weight += site.weight;
        }
    }
    array_free(&places);
    id_map_free(&children);
    return draft;
}
