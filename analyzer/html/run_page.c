/* The data of a whole run's page; page/run.js has the types. */
#include "analyzer/html/run_page.h"

#include "analyzer/base/text.h"
#include "analyzer/html/ledger.h"
#include "analyzer/html/page_data.h"
#include "analyzer/render/notices.h"
#include "analyzer/whole_run/groups.h"
#include "analyzer/whole_run/print.h"
#include "common/version.h"

enum { MOST_SINGLE_BANDS = 9, MOST_EXPLAINED = 10 };

static const char *const kind_keys[HOLDING_KINDS] = {"heap", "resident"};

static void put_owned_text(struct json_object *object, const char *key, char *text)
{
    put_text(object, key, text);
    free(text);
}

static void put_names(struct json_object *list, const struct process_groups *groups)
{
    for (size_t i = 0; i < groups->groups.count; i++)
        put_text(list, NULL, groups->groups.items[i].name);
}

static struct json_object *put_processes(struct json_object *data, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    struct process_groups groups = process_groups_build(run);
    struct process_groups bands = process_bands_build(run, MOST_SINGLE_BANDS);
    put_names(put_array(data, "groups"), &groups);
    put_names(put_array(data, "bands"), &bands);
    struct json_object *list = put_array(data, "processes");
    for (uint32_t i = 0; i < run->members.count; i++) {
        const struct member *member = &run->members.items[i];
        const char *path = run_files_path(files, i);
        struct json_object *process = put_object(list, NULL);
        put_figure(process, "pid", member->pid);
        put_text(process, "name", member->name);
        put_figure(process, "peak", member->peak_bytes);
        put_number(process, "group", groups.of_member[i]);
        put_number(process, "band", bands.of_member[i]);
        put_text(process, "file", path ? lbasename(path) : NULL);
    }
    process_groups_free(&bands);
    process_groups_free(&groups);
    return list;
}

static void put_functions(struct json_object *processes, const struct run_files *files,
                          const struct selectors *selectors)
{
    const struct moment *peak = whole_run_peak(files->run, HELD_HEAP);
    struct process_groups groups = process_groups_build(files->run);
    struct holders holders = holders_at(files->run, &groups, peak, HELD_HEAP);
    int explained = 0;
    for (size_t i = 0; i < holders.list.count; i++) {
        for (size_t j = 0; j < holders.list.items[i].count && explained < MOST_EXPLAINED; j++) {
            const struct holding *holding = &holders.list.items[i].holdings[j];
            struct holding_functions found = run_files_functions(files, selectors, peak, holding);
            struct json_object *list =
                put_array(json_object_array_get_idx(processes, holding->member), "functions");
            for (size_t k = 0; k < found.count; k++) {
                struct json_object *function = put_object(list, NULL);
                put_text(function, "name", found.items[k].name);
                put_text(function, "place", found.items[k].place);
                put_number(function, "bytes", found.items[k].bytes);
            }
            explained += found.count > 0;
            holding_functions_free(&found);
        }
    }
    holders_free(&holders);
    process_groups_free(&groups);
}

static void put_measure(struct json_object *measure, const struct whole_run *run,
                        enum holding_kind kind)
{
    struct ledger ledger = ledger_new(run->members.count);
    for (size_t i = 0; i < run->moments.count; i++) {
        for (size_t j = 0; j < run->moments.items[i].holding_count; j++) {
            const struct holding *at =
                &run->holdings.items[run->moments.items[i].first_holding + j];
            ledger_add(&ledger, at->member, at->bytes[kind]);
        }
        ledger_close_series(&ledger);
    }
    put_text(measure, "title", kind == HELD_HEAP ? "heap" : run_resident_name(run));
    put_number(measure, "peak", whole_run_peak(run, kind) - run->moments.items);
    put_owned_text(measure, "exactness", run_exactness_text(run, kind));
    json_object_object_add(measure, "figures", ledger_json(&ledger, NO_ID));
    ledger_free(&ledger);
}

struct json_object *run_page_data(const struct run_files *files, const struct selectors *selectors)
{
    const struct whole_run *run = files->run;
    struct json_object *data = json_object_new_object();
    put_owned_text(data, "command", command_text(files->first));
    put_text(data, "version", MASSLINE_VERSION);
    put_number(data, "processCount", run->process_count);
    put_figure(data, "limit", files->limit_bytes);
    put_flag(data, "complete", run->complete);
    put_owned_text(data, "victims", run_victims_text(run));
    struct json_object *moments = put_array(data, "moments");
    for (size_t i = 0; i < run->moments.count; i++) {
        struct json_object *moment = put_object(moments, NULL);
        put_number(moment, "time", run->moments.items[i].time_ns);
        put_text(moment, "when", text_duration(run->moments.items[i].time_ns).text);
    }
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++)
        put_measure(put_object(data, kind_keys[kind]), run, kind);
    put_functions(put_processes(data, files), files, selectors);
    return data;
}
