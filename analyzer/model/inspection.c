#include "analyzer/model/inspection.h"

#include "analyzer/model/profile.h"

const char *const leak_kind_names[LEAK_KINDS] = {"definite", "indirect", "possible", "reachable",
                                                 "suppressed"};

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    array_free(&inspection->findings);
    array_free(&inspection->roots);
    array_free(&inspection->path_nodes);
    array_free(&inspection->sizes);
    array_free(&inspection->pins);
    array_free(&inspection->wastes);
    array_free(&inspection->path_fields);
    array_free(&inspection->rules);
    free(inspection);
}

enum leak_kind finding_leak_kind(const struct finding *finding)
{
    return finding->rule == NO_ID ? finding->leak_kind : LEAK_SUPPRESSED;
}

struct amount inspection_total(const struct inspection *inspection, enum leak_kind leak_kind)
{
    struct amount sum = {0};
    for (size_t i = 0; i < inspection->findings.count; i++)
        if (finding_leak_kind(&inspection->findings.items[i]) == leak_kind)
            amount_add(&sum, inspection->findings.items[i].amount);
    return sum;
}

struct amount inspection_lost(const struct inspection *inspection)
{
    struct amount sum = inspection_total(inspection, LEAK_DEFINITE);
    amount_add(&sum, inspection_total(inspection, LEAK_INDIRECT));
    return sum;
}

struct amount inspection_hidden_by(const struct inspection *inspection, uint32_t rule)
{
    struct amount sum = {0};
    for (size_t i = 0; i < inspection->findings.count; i++)
        if (inspection->findings.items[i].rule == rule)
            amount_add(&sum, inspection->findings.items[i].amount);
    return sum;
}

int64_t inspection_resident_bytes(const struct inspection *inspection)
{
    int64_t bytes = 0;
    for (int part = 0; part < RESIDENT_PARTS; part++)
        bytes += inspection->resident[part];
    return bytes;
}

static bool spend(int64_t *budget, int64_t figure)
{
    return figure >= 0 && (*budget -= figure) >= 0;
}

static bool findings_are_sound(const struct inspection *inspection, size_t site_count,
                               int64_t budget)
{
    for (size_t i = 0; i < inspection->findings.count; i++) {
        const struct finding *finding = &inspection->findings.items[i];
        if (finding->site >= site_count || (unsigned)finding->leak_kind > LEAK_REACHABLE ||
            finding->link >= (leak_kind_is_lost(finding->leak_kind)
                                  ? site_count
                                  : inspection->path_nodes.count) ||
            (finding->rule != NO_ID && finding->rule >= inspection->rules.count) ||
            !spend(&budget, finding->amount.bytes) || !spend(&budget, finding->amount.blocks))
            return false;
    }
    return true;
}

static bool path_nodes_are_sound(const struct inspection *inspection, size_t site_count)
{
    for (size_t i = 0; i < inspection->path_nodes.count; i++) {
        const struct path_node *step = &inspection->path_nodes.items[i];
        if (step->root >= inspection->roots.count ||
            (step->parent != NO_ID && (step->parent >= i || step->site >= site_count)))
            return false;
    }
    return true;
}

bool inspection_is_sound(const struct inspection *inspection, size_t site_count, int64_t limit)
{
    int64_t budget = limit;
    for (size_t i = 0; i < inspection->sizes.count; i++) {
        const struct live_size *size = &inspection->sizes.items[i];
        if (size->site >= site_count || size->bucket >= SIZE_BUCKETS ||
            !spend(&budget, size->amount.bytes) || !spend(&budget, size->amount.blocks))
            return false;
    }
    for (size_t i = 0; i < inspection->pins.count; i++)
        if (inspection->pins.items[i].site >= site_count ||
            !spend(&budget, inspection->pins.items[i].bytes))
            return false;
    for (size_t i = 0; i < inspection->wastes.count; i++) {
        const struct waste *waste = &inspection->wastes.items[i];
        if (waste->site >= site_count || !spend(&budget, waste->unused_bytes) ||
            !spend(&budget, waste->duplicate_bytes))
            return false;
    }
    for (size_t i = 0; i < inspection->path_fields.count; i++)
        if (inspection->path_fields.items[i].path_node >= inspection->path_nodes.count)
            return false;
    for (int part = 0; part < RESIDENT_PARTS; part++)
        if (!spend(&budget, inspection->resident[part]))
            return false;
    return findings_are_sound(inspection, site_count, limit) &&
           path_nodes_are_sound(inspection, site_count);
}
