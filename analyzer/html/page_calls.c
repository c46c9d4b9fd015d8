/* The figures of the page's functions, and of the calls between them. */
#include "analyzer/html/page_data.h"

#include "analyzer/html/series.h"

enum {
    MOST_FUNCTIONS = 2000,
    MOST_CALLS = 8000,
    FEWEST_CALLS = 500,
    MOST_CALL_FIGURES = 120000,

    WHOLE_METRIC = 1000000000, /* The importance of all of one metric, as an integer. */
};

/* A function or a call. */
struct account {

    int64_t importance;

    uint32_t cell;           /* NO_ID if the page leaves it out. */
    uint32_t caller, callee; /* A call's functions. */
};

struct page_calls {
    struct page *page;
    ARRAY(struct account) accounts; /* The functions by id, and then the calls. */
    struct id_map call_ids;
    struct frame_keys keys[SIDES]; /* Each stack's accounts. */
    struct tally *tallies[SIDES];
    bool ranking;               /* True in the first pass, which only sums up importance. */
    ARRAY(uint32_t) kept_calls; /* By cell. */
    struct series_table self, total, of_calls;
};

static void credit(void *context, uint32_t id, int64_t value)
{
    struct page_calls *calls = context;
    struct account *account = &calls->accounts.items[id];
    if (calls->ranking)
        account->importance += value;
    else if (account->cell != NO_ID)
        series_add(id < calls->page->functions.count ? &calls->total : &calls->of_calls,
                   account->cell, value);
}

static uint32_t call_account(struct page_calls *calls, uint32_t caller, uint32_t callee)
{
    uint32_t fresh = (uint32_t)calls->accounts.count;
    uint32_t id = id_map_intern(&calls->call_ids, id_pair(caller, callee), fresh);
    if (id == fresh)
        array_push(&calls->accounts,
                   (struct account){.cell = NO_ID, .caller = caller, .callee = callee});
    return id;
}

/* Lists, for each stack, the functions of its innermost frame and the calls that lead to them. */
static struct frame_keys accounts_by_stack(struct page_calls *calls, const struct page_side *side)
{
    const struct profile *profile = side->blame->profile;
    const uint32_t *first_call_site = side->blame->index.by_frame.first;
    uint32_t *first = xcalloc(profile->stacks.count + 1, sizeof *first);
    uint32_t *innermost = xcalloc(profile->stacks.count, sizeof *innermost);
    ARRAY(uint32_t) keys = {0};
    innermost[0] = NO_ID;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.items[i];
        uint32_t caller = innermost[stack.caller];
        for (uint32_t at = first_call_site[stack.frame + 1]; at-- > first_call_site[stack.frame];) {
            uint32_t callee = page_id_of_call_site(side, at);
            if (side->blame->call_sites[at].folded || callee == caller)
                continue;
            array_push(&keys, callee);
            if (caller != NO_ID)
                array_push(&keys, call_account(calls, caller, callee));
            caller = callee;
        }
        innermost[i] = caller;
        first[i + 1] = (uint32_t)keys.count;
    }
    free(innermost);
    return (struct frame_keys){first, keys.items, .by_stack = true};
}

void page_calls_add(struct page_calls *calls, size_t side, uint32_t site, int64_t value)
{
    const struct blame *blame = calls->page->sides[side].blame;
    uint32_t stack = blame->profile->sites.items[site].stack;
    uint32_t call_site = blame_first(blame, stack).call_site;
    uint32_t blamed = page_id_of_call_site(&calls->page->sides[side], call_site);
    if (!calls->ranking && calls->accounts.items[blamed].cell != NO_ID)
        series_add(&calls->self, calls->accounts.items[blamed].cell, value);
    /* If the blamed call site is folded, so is the whole stack, which then has no accounts. */
    if (blame->call_sites[call_site].folded)
        credit(calls, blamed, value);
    else
        tally_add(calls->tallies[side], site, value);
}

void page_calls_close_series(struct page_calls *calls, size_t side)
{
    tally_drain(calls->tallies[side], credit, calls);
    series_close(&calls->self);
    series_close(&calls->total);
    series_close(&calls->of_calls);
}

static int compare_importance(const void *left, const void *right, void *accounts)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;
    int64_t lead = ((struct account *)accounts)[second].importance -
                   ((struct account *)accounts)[first].importance;
    return lead ? (lead > 0) - (lead < 0) : (first > second) - (first < second);
}

static void keep_most_important(struct page_calls *calls)
{
    struct page *page = calls->page;
    struct account *accounts = calls->accounts.items;
    uint32_t *order = xcalloc(calls->accounts.count, sizeof *order);
    for (uint32_t i = 0; i < calls->accounts.count; i++)
        order[i] = i;
    qsort_r(order, calls->accounts.count, sizeof *order, compare_importance, accounts);
    size_t function_count = 0;
    for (size_t i = 0; i < calls->accounts.count && accounts[order[i]].importance > 0; i++) {
        struct account *account = &accounts[order[i]];
        if (order[i] < page->functions.count) {
            if (function_count++ < MOST_FUNCTIONS)
                page_list_function(page, order[i]);
        } else if (calls->kept_calls.count < MOST_CALLS) {
            page_list_function(page, account->caller);
            page_list_function(page, account->callee);
            account->cell = (uint32_t)calls->kept_calls.count;
            array_push(&calls->kept_calls, order[i]);
        } else {
            page->pruned_calls = true;
        }
    }
    free(order);
    for (size_t id = 0; id < page->functions.count; id++) {
        accounts[id].cell = page->functions.items[id].listed_as;
        page->pruned_functions |= accounts[id].cell == NO_ID && accounts[id].importance > 0;
    }
}

struct page_calls *page_calls_start(struct page *page)
{
    struct page_calls *calls = xmalloc(sizeof *calls);
    *calls = (struct page_calls){.page = page, .ranking = true};

    array_reserve(&calls->accounts, page->functions.count + 1);
    for (size_t id = 0; id < page->functions.count; id++)
        array_push(&calls->accounts, (struct account){.cell = NO_ID});
    for (size_t side = 0; side < page->side_count; side++)
        calls->keys[side] = accounts_by_stack(calls, &page->sides[side]);
    for (size_t side = 0; side < page->side_count; side++) {
        calls->tallies[side] =
            tally_new(page->sides[side].blame->profile, &calls->keys[side], calls->accounts.count);
        const float *importance = page->sides[side].importance;
        for (uint32_t site = 0; site < page->sides[side].blame->profile->sites.count; site++)
            if (importance[site] > 0)
                page_calls_add(calls, side, site,
                               1 + (int64_t)((double)importance[site] * WHOLE_METRIC));
        tally_drain(calls->tallies[side], credit, calls);
    }
    keep_most_important(calls);
    calls->ranking = false;
    calls->self = series_table_new(json_object_array_length(page->listed));
    calls->total = series_table_new(json_object_array_length(page->listed));
    calls->of_calls = series_table_new(calls->kept_calls.count);
    return calls;
}

/* With many snapshots, fewer calls fit. */
static uint32_t calls_that_fit(const struct page_calls *calls)
{
    size_t *figures = xcalloc(calls->kept_calls.count, sizeof *figures);
    for (size_t i = 0; i < calls->of_calls.entries.count; i++)
        figures[calls->of_calls.entries.items[i].cell]++;
    uint32_t count = 0;
    for (size_t sum = 0;
         count < calls->kept_calls.count && (count < FEWEST_CALLS || sum < MOST_CALL_FIGURES);)
        sum += figures[count++];
    free(figures);
    return count;
}

void page_calls_finish(struct page_calls *calls, struct json_object *data)
{
    struct page *page = calls->page;
    json_object_object_add(data, "self", series_table_json(&calls->self, NO_ID));
    json_object_object_add(data, "total", series_table_json(&calls->total, NO_ID));
    uint32_t count = calls_that_fit(calls);
    page->pruned_calls |= count < calls->kept_calls.count;
    struct json_object *object = put_object(data, "calls");
    struct json_object *callers = put_array(object, "callers");
    struct json_object *callees = put_array(object, "callees");
    for (uint32_t i = 0; i < count; i++) {
        const struct account *call = &calls->accounts.items[calls->kept_calls.items[i]];
        page_append_number(callers, page_list_function(page, call->caller));
        page_append_number(callees, page_list_function(page, call->callee));
    }
    json_object_object_add(object, "figures", series_table_json(&calls->of_calls, count));
    put_flag(object, "pruned", page->pruned_calls);
    series_table_free(&calls->self);
    series_table_free(&calls->total);
    series_table_free(&calls->of_calls);
    array_free(&calls->accounts);

    array_free(&calls->kept_calls);
    id_map_free(&calls->call_ids);
    for (size_t side = 0; side < page->side_count; side++) {
        tally_free(calls->tallies[side]);
        free(calls->keys[side].first);
        free(calls->keys[side].keys);
    }
    free(calls);
}
