/* The method is that of model/tally.c, over just the stacks that a series touches: a snapshot
 * changes few of them. */
#include "analyzer/html/page_data.h"

#include "analyzer/html/series.h"

enum {
    MOST_FUNCTIONS = 2000,
    MOST_CALLS = 8000,
    FEWEST_CALLS = 500,
    MOST_CALL_FIGURES = 120000,
    USUAL_DEPTH = 64,
    WHOLE_METRIC = 1000000000, /* The importance of all of one metric, as an integer. */
};

/* A function or a call. */
struct account {
    int64_t entered_at; /* The running sum where the walk met it first. */
    int64_t importance;
    uint32_t nesting;
    uint32_t cell;           /* NO_ID if the page leaves it out. */
    uint32_t caller, callee; /* A call's functions. */
};

struct touched_stack {
    int64_t value;
    uint32_t first_child, next_sibling; /* 0 ends a list: the empty stack is nobody's child. */
};

struct step {
    uint32_t function, call; /* Accounts. The call that leads here may be NO_ID. */
};

struct page_calls {
    struct page *page;
    ARRAY(struct account) accounts; /* The functions by id, and then the calls. */
    struct id_map call_ids;
    struct touched_stack *stacks;
    ARRAY(struct step) path;
    int64_t running;
    bool ranking;               /* The series is importance, and no cell has been given out yet. */
    ARRAY(uint32_t) kept_calls; /* By cell. */
    struct series_table self, total, of_calls;
};

static void credit(struct page_calls *calls, uint32_t id, int64_t value)
{
    struct account *account = &calls->accounts.items[id];
    if (calls->ranking)
        account->importance += value;
    else if (account->cell != NO_ID)
        series_add(id < calls->page->functions.count ? &calls->total : &calls->of_calls,
                   account->cell, value);
}

static void enter(struct page_calls *calls, uint32_t id)
{
    if (id != NO_ID && calls->accounts.items[id].nesting++ == 0)
        calls->accounts.items[id].entered_at = calls->running;
}

static void leave(struct page_calls *calls, uint32_t id)
{
    if (id != NO_ID && --calls->accounts.items[id].nesting == 0)
        credit(calls, id, calls->running - calls->accounts.items[id].entered_at);
}

static uint32_t call_account(struct page_calls *calls, uint32_t callee)
{
    uint32_t caller =
        calls->path.count ? calls->path.items[calls->path.count - 1].function : callee;
    if (caller == callee)
        return NO_ID;
    uint32_t fresh = (uint32_t)calls->accounts.count;
    uint32_t id = id_map_intern(&calls->call_ids, id_pair(caller, callee), fresh);
    if (id == fresh)
        array_push(&calls->accounts,
                   (struct account){.cell = NO_ID, .caller = caller, .callee = callee});
    return id;
}

static void enter_frame(struct page_calls *calls, const struct page_side *side, uint32_t frame)
{
    const uint32_t *first_call_site = side->blame->index.by_frame.first;
    for (uint32_t call_site = first_call_site[frame + 1]; call_site-- > first_call_site[frame];) {
        if (side->blame->call_sites[call_site].folded)
            continue;
        struct step step = {.function = page_id_of_call_site(side, call_site)};
        step.call = call_account(calls, step.function);
        enter(calls, step.function);
        enter(calls, step.call);
        array_push(&calls->path, step);
    }
}

static void leave_frame(struct page_calls *calls, const struct page_side *side, uint32_t frame)
{
    const uint32_t *first_call_site = side->blame->index.by_frame.first;
    for (uint32_t call_site = first_call_site[frame]; call_site < first_call_site[frame + 1];
         call_site++) {
        if (side->blame->call_sites[call_site].folded)
            continue;
        struct step step = calls->path.items[--calls->path.count];
        leave(calls, step.function);
        leave(calls, step.call);
    }
}

/* Leaves every stack untouched again. */
static void walk_touched(struct page_calls *calls, const struct page_side *side)
{
    const struct stack *stacks = side->blame->profile->stacks.items;
    uint32_t stack = 0;
    for (uint32_t child = calls->stacks[0].first_child; child || stack;) {
        if (child) {
            stack = child;
            enter_frame(calls, side, stacks[stack].frame);
            calls->running += calls->stacks[stack].value;
            child = calls->stacks[stack].first_child;
        } else {
            leave_frame(calls, side, stacks[stack].frame);
            child = calls->stacks[stack].next_sibling - 1;
            calls->stacks[stack] = (struct touched_stack){0};
            stack = stacks[stack].caller;
        }
    }
    calls->stacks[0] = (struct touched_stack){0};
    calls->running = 0;
}

void page_calls_add(struct page_calls *calls, size_t side, uint32_t site, int64_t value)
{
    const struct blame *blame = calls->page->sides[side].blame;
    uint32_t stack = blame->profile->sites.items[site].stack;
    uint32_t call_site = blame_first(blame, stack).call_site;
    uint32_t blamed = page_id_of_call_site(&calls->page->sides[side], call_site);
    if (!calls->ranking && calls->accounts.items[blamed].cell != NO_ID)
        series_add(&calls->self, calls->accounts.items[blamed].cell, value);
    if (blame->call_sites[call_site]
            .folded) { /* So is all the rest, and the walk meets none of it. */
        credit(calls, blamed, value);
        return;
    }
    calls->stacks[stack].value += value;
    /* `next_sibling` is stored plus one, so that it also says whether the stack is linked. */
    while (stack && !calls->stacks[stack].next_sibling) {
        uint32_t caller = blame->profile->stacks.items[stack].caller;
        calls->stacks[stack].next_sibling = calls->stacks[caller].first_child + 1;
        calls->stacks[caller].first_child = stack;
        stack = caller;
    }
}

void page_calls_close_series(struct page_calls *calls, size_t side)
{
    walk_touched(calls, &calls->page->sides[side]);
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
    array_reserve(&calls->path, USUAL_DEPTH);
    array_reserve(&calls->accounts, page->functions.count + 1);
    for (size_t id = 0; id < page->functions.count; id++)
        array_push(&calls->accounts, (struct account){.cell = NO_ID});
    size_t stack_count = 0;
    for (size_t side = 0; side < page->side_count; side++)
        if (page->sides[side].blame->profile->stacks.count > stack_count)
            stack_count = page->sides[side].blame->profile->stacks.count;
    calls->stacks = xcalloc(stack_count, sizeof *calls->stacks);
    for (size_t side = 0; side < page->side_count; side++) {
        const float *importance = page->sides[side].importance;
        for (uint32_t site = 0; site < page->sides[side].blame->profile->sites.count; site++)
            if (importance[site] > 0)
                page_calls_add(calls, side, site,
                               1 + (int64_t)((double)importance[site] * WHOLE_METRIC));
        walk_touched(calls, &page->sides[side]);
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
    array_free(&calls->path);
    array_free(&calls->kept_calls);
    id_map_free(&calls->call_ids);
    free(calls->stacks);
    free(calls);
}
