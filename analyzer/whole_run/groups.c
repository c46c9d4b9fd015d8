#include "analyzer/whole_run/groups.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text_set.h"

/* A process with less of the heaviest one's weight gets no band of its own. */
enum { SLIGHT_FRACTION = 50 };

/* With "N" for each number. The caller frees it. */
static char *kind_of(const char *name)
{
    char *kind = xmalloc(strlen(name) + 1), *out = kind;
    while (*name) {
        size_t digits = strspn(name, "0123456789");
        *out++ = (char)(digits ? 'N' : *name);
        name += digits ? digits : 1;
    }
    *out = '\0';
    return kind;
}

static double *weigh_members(const struct whole_run *run)
{
    double *weights = xcalloc(run->members.count, sizeof *weights);
    for (size_t i = 0; i < run->holdings.count; i++) {
        const struct holding *holding = &run->holdings.items[i];
        weights[holding->member] +=
            (double)holding->bytes[HELD_HEAP] + (double)holding->bytes[HELD_RESIDENT];
    }
    return weights;
}

static int compare_weights(const void *left, const void *right, void *groups)
{
    const struct process_group *a = (struct process_group *)groups + *(const uint32_t *)left;
    const struct process_group *b = (struct process_group *)groups + *(const uint32_t *)right;
    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1) : strverscmp(a->name, b->name);
}

static void sort_groups(struct process_groups *made, size_t member_count)
{
    size_t count = made->groups.count;
    if (count == 0)
        return;
    uint32_t *order = xcalloc(count, sizeof *order);
    uint32_t *ranks = xcalloc(count, sizeof *ranks);
    size_t size = count * sizeof *made->groups.items;
    struct process_group *unsorted = xmemdup(made->groups.items, size, size);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_weights, unsorted);
    for (uint32_t i = 0; i < count; i++) {
        made->groups.items[i] = unsorted[order[i]];
        ranks[order[i]] = i;
    }
    for (size_t i = 0; i < member_count; i++)
        made->of_member[i] = ranks[made->of_member[i]];
    free(unsorted);
    free(ranks);
    free(order);
}

/* Those of at least `alone_from` weight stand alone. */
static struct process_groups build(const struct whole_run *run, const double *weights,
                                   double alone_from)
{
    struct process_groups made = {.of_member = xcalloc(run->members.count, sizeof(uint32_t))};
    struct id_map by_pid = {0};
    struct id_map ids = {0};
    struct key_set kinds = {0};
    array_reserve(&made.groups, run->members.count);
    for (uint32_t i = 0; i < run->members.count; i++)
        id_map_intern(&by_pid, (uint64_t)run->members.items[i].pid, i);
    for (uint32_t i = 0; i < run->members.count; i++) {
        const struct member *member = &run->members.items[i];
        uint32_t parent = id_map_get(&by_pid, (uint64_t)member->parent_pid);
        bool is_namesake =
            parent != NO_ID && strcmp(run->members.items[parent].name, member->name) == 0;
        const char *suffix = is_namesake ? " (child)" : "";
        bool is_alone = alone_from > 0 && weights[i] >= alone_from;
        char *name = is_alone ? xasprintf("%s (pid %" PRId64 ")", member->name, member->pid)
                              : concat(member->name, suffix, NULL);
        char *kind = is_alone ? xstrdup(name) : kind_of(name);
        uint32_t id =
            id_map_intern(&ids, id_pair(is_alone ? (uint32_t)i + 1 : 0, key_text(&kinds, 0, kind)),
                          (uint32_t)made.groups.count);
        if (id == made.groups.count)
            array_push(&made.groups, (struct process_group){xstrdup(name), 0});
        struct process_group *group = &made.groups.items[id];
        if (strcmp(group->name, name) != 0)
            group->name = reconcat(group->name, kind, NULL);
        group->weight += weights[i];
        made.of_member[i] = id;
        free(kind);
        free(name);
    }
    id_map_free(&by_pid);
    id_map_free(&ids);
    key_set_free(&kinds);
    sort_groups(&made, run->members.count);
    return made;
}

struct process_groups process_bands_build(const struct whole_run *run, size_t most)
{
    double *weights = weigh_members(run);
    double least = 0;
    size_t count = 0;
    for (size_t i = 0; i < run->members.count; i++)
        least = weights[i] / SLIGHT_FRACTION > least ? weights[i] / SLIGHT_FRACTION : least;
    for (size_t i = 0; i < run->members.count; i++)
        count += weights[i] >= least;
    struct process_groups made = build(run, weights, count <= most ? least : 0);
    free(weights);
    return made;
}

struct process_groups process_groups_build(const struct whole_run *run)
{
    return process_bands_build(run, 0);
}

void process_groups_free(struct process_groups *groups)
{
    for (size_t i = 0; i < groups->groups.count; i++)
        free(groups->groups.items[i].name);
    array_free(&groups->groups);
    free(groups->of_member);
}

struct ordering {
    const uint32_t *of_member;
    enum holding_kind kind;
};

static int compare_bytes(const int64_t *a, const int64_t *b, enum holding_kind kind)
{
    return holds_more(b, a, kind) - holds_more(a, b, kind);
}

static int compare_holdings(const void *left, const void *right, void *context)
{
    const struct ordering *ordering = context;
    const struct holding *a = left;
    const struct holding *b = right;
    uint32_t first = ordering->of_member[a->member];
    uint32_t second = ordering->of_member[b->member];
    int order = first != second ? (first < second ? -1 : 1)
                                : compare_bytes(a->bytes, b->bytes, ordering->kind);
    return order ? order : (a->member > b->member) - (a->member < b->member);
}

static int compare_holders(const void *left, const void *right, void *context)
{
    const struct holder *a = left;
    const struct holder *b = right;
    int order = compare_bytes(a->bytes, b->bytes, ((const struct ordering *)context)->kind);
    return order ? order : (a->group > b->group) - (a->group < b->group);
}

struct holders holders_at(const struct whole_run *run, const struct process_groups *groups,
                          const struct moment *moment, enum holding_kind order)
{
    struct holders holders = {0};
    if (moment->holding_count == 0)
        return holders;
    struct ordering ordering = {groups->of_member, order};
    size_t size = moment->holding_count * sizeof(struct holding);
    holders.storage = xmemdup(run->holdings.items + moment->first_holding, size, size);
    qsort_r(holders.storage, moment->holding_count, sizeof(struct holding), compare_holdings,
            &ordering);
    for (struct holding *at = holders.storage; at < holders.storage + moment->holding_count; at++) {
        uint32_t group = groups->of_member[at->member];
        if (holders.list.count == 0 || holders.list.items[holders.list.count - 1].group != group)
            array_push(&holders.list, (struct holder){.group = group, .holdings = at});
        struct holder *holder = &holders.list.items[holders.list.count - 1];
        holder->count++;
        for (int kind = 0; kind < HOLDING_KINDS; kind++)
            holder->bytes[kind] += at->bytes[kind];
    }
    qsort_r(holders.list.items, holders.list.count, sizeof(struct holder), compare_holders,
            &ordering);
    return holders;
}

void holders_free(struct holders *holders)
{
    array_free(&holders->list);
    free(holders->storage);
}
