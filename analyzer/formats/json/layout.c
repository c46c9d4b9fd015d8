#include "analyzer/formats/json/layout.h"

#include "analyzer/model/whole_run.h"

#define FIELD(record, member, key, type)                                                           \
    {                                                                                              \
        key, type, offsetof(struct record, member), NULL                                           \
    }
#define NAMED(record, member, type) FIELD(record, member, #member, type)
#define GAUGE(gauge, key) FIELD(snapshot, gauges[gauge], key, FIELD_MEASURED)
#define COLUMN(record, member, key, coding)                                                        \
    {                                                                                              \
        key, offsetof(struct record, member), sizeof((struct record){0}.member), coding            \
    }

const struct json_field json_head_fields[] = {
    NAMED(profile, command, FIELD_TEXTS),
    NAMED(profile, pid, FIELD_MEASURED),
    NAMED(profile, parent_pid, FIELD_MEASURED),
    NAMED(profile, started_at_us, FIELD_MEASURED),
    NAMED(profile, run_id, FIELD_OPTIONAL_TEXT),
    NAMED(profile, allocator, FIELD_OPTIONAL_TEXT),
    NAMED(profile, complete, FIELD_FLAG),
    NAMED(profile, written_by, FIELD_OPTIONAL_TEXT),
    {0},
};

/* The rest of the summary is worked out from the sites and snapshots. */
const struct json_field json_summary_fields[] = {
    NAMED(profile, peak_shortfall_bytes, FIELD_MEASURED),
    NAMED(profile, peak_rss_bytes, FIELD_MEASURED),
    FIELD(profile, mapped.peak_bytes, "peak_mapped_bytes", FIELD_MEASURED),
    FIELD(profile, mapped.resident_bytes, "resident_mapped_bytes", FIELD_MEASURED),
    NAMED(profile, small_processes_bytes, FIELD_MEASURED),
    NAMED(profile, small_processes_low_bytes, FIELD_MEASURED),
    NAMED(profile, peak_rss_high_bytes, FIELD_MEASURED),
    NAMED(profile, earlier_peak_bytes, FIELD_MEASURED),
    NAMED(profile, memory_limit_bytes, FIELD_MEASURED),
    NAMED(profile, inherited_bytes, FIELD_MEASURED),
    NAMED(profile, attached_rss_bytes, FIELD_MEASURED),
    NAMED(profile, attached_anonymous_bytes, FIELD_MEASURED),
    NAMED(profile, fallback_stacks, FIELD_MEASURED),
    NAMED(profile, failed_allocations, FIELD_MEASURED),
    {0},
};

static const char *const endings[] = {[ENDED_UNKNOWN] = "unknown",
                                      [ENDED_EXIT] = "exit",
                                      [ENDED_SIGNAL] = "signal",
                                      [ENDED_RUNNING] = "running",
                                      NULL};

const struct json_field json_ended_fields[] = {
    {"how", FIELD_CHOICE, offsetof(struct ended, how), endings},
    NAMED(ended, status, FIELD_CODE),
    NAMED(ended, signal, FIELD_CODE),
    NAMED(ended, destructors_ran, FIELD_FLAG),
    {0},
};

static const char *const time_units[] = {
    [TIME_MS] = "ms", [TIME_BYTES] = "B", [TIME_INSTRUCTIONS] = "i", NULL};

const struct json_field json_settings_fields[] = {
    NAMED(settings, description, FIELD_TEXT),
    {"time_unit", FIELD_CHOICE, offsetof(struct settings, time_unit), time_units},
    NAMED(settings, depth, FIELD_FIGURE),
    NAMED(settings, threshold_percent, FIELD_PERCENT),
    NAMED(settings, heap, FIELD_FLAG),
    NAMED(settings, pages_as_heap, FIELD_FLAG),
    NAMED(settings, stacks, FIELD_FLAG),
    NAMED(settings, demangle, FIELD_FLAG),
    NAMED(settings, show_below_main, FIELD_FLAG),
    NAMED(settings, read_inline_info, FIELD_FLAG),
    NAMED(settings, alloc_fns, FIELD_TEXTS),
    NAMED(settings, ignore_fns, FIELD_TEXTS),
    NAMED(settings, fullpath_after, FIELD_TEXTS),
    {0},
};

const struct json_field json_warning_fields[] = {
    NAMED(warning, code, FIELD_TEXT),
    NAMED(warning, message, FIELD_TEXT),
    NAMED(warning, count, FIELD_MEASURED),
    {0},
};

const struct json_field json_other_process_fields[] = {
    NAMED(other_process, pid, FIELD_FIGURE),
    NAMED(other_process, program, FIELD_TEXT),
    NAMED(other_process, added_bytes, FIELD_FIGURE),
    NAMED(other_process, json_file, FIELD_OPTIONAL_TEXT),
    NAMED(other_process, massif_file, FIELD_OPTIONAL_TEXT),
    NAMED(other_process, lost_bytes, FIELD_MEASURED),
    {0},
};

const struct json_field json_sampling_fields[] = {
    NAMED(sampling, interval_bytes, FIELD_FIGURE),
    NAMED(sampling, samples, FIELD_FIGURE),
    NAMED(sampling, allocations, FIELD_FIGURE),
    NAMED(sampling, allocated_bytes, FIELD_FIGURE),
    NAMED(sampling, usable_peak_bytes, FIELD_MEASURED),
    NAMED(sampling, peak_low_bytes, FIELD_MEASURED),
    NAMED(sampling, peak_high_bytes, FIELD_MEASURED),
    {0},
};

const struct json_field json_run_fields[] = {
    NAMED(whole_run, started_at_us, FIELD_MEASURED),
    NAMED(whole_run, process_count, FIELD_FIGURE),
    NAMED(whole_run, heap_floor_bytes, FIELD_FIGURE),
    NAMED(whole_run, heap_ceiling_bytes, FIELD_FIGURE),
    NAMED(whole_run, resident_floor_bytes, FIELD_MEASURED),
    NAMED(whole_run, resident_ceiling_bytes, FIELD_MEASURED),
    NAMED(whole_run, unread_peak_ns, FIELD_MEASURED),
    NAMED(whole_run, heap_gap_ns, FIELD_FIGURE),
    NAMED(whole_run, resident_gap_ns, FIELD_FIGURE),
    NAMED(whole_run, own_bytes, FIELD_FIGURE),
    NAMED(whole_run, complete, FIELD_FLAG),
    NAMED(whole_run, sampled, FIELD_FLAG),
    {0},
};

const struct json_field json_member_fields[] = {
    NAMED(member, pid, FIELD_MEASURED),
    NAMED(member, parent_pid, FIELD_MEASURED),
    NAMED(member, name, FIELD_TEXT),
    FIELD(member, peak_bytes, "own_peak_bytes", FIELD_MEASURED),
    NAMED(member, peak_rss_bytes, FIELD_MEASURED),
    NAMED(member, oom_killed, FIELD_FLAG),
    {0},
};

const struct json_field json_failure_fields[] = {
    NAMED(failure, size_bytes, FIELD_UNSIGNED),
    NAMED(failure, stack, FIELD_ID),
    NAMED(failure, thread, FIELD_ID),
    NAMED(failure, time_ns, FIELD_MEASURED),
    NAMED(failure, live_bytes, FIELD_MEASURED),
    NAMED(failure, limit_bytes, FIELD_MEASURED),
    NAMED(failure, own_bytes, FIELD_MEASURED),
    NAMED(failure, tipped_by_massline, FIELD_FLAG),
    {0},
};

const struct json_field json_thread_fields[] = {
    NAMED(thread, name, FIELD_TEXT),
    NAMED(thread, tid, FIELD_MEASURED),
    {0},
};

const struct json_field json_pool_fields[] = {
    NAMED(pool, address, FIELD_HEX),
    NAMED(pool, stack, FIELD_ID),
    NAMED(pool, pieces, FIELD_FIGURE),
    NAMED(pool, used_bytes, FIELD_FIGURE),
    NAMED(pool, unused_bytes, FIELD_FIGURE),
    NAMED(pool, most_used_bytes, FIELD_FIGURE),
    NAMED(pool, unused_bytes_then, FIELD_FIGURE),
    {0},
};

const struct json_field json_region_visit_fields[] = {
    NAMED(region_visits, stack, FIELD_ID),
    NAMED(region_visits, visits, FIELD_FIGURE),
    FIELD(region_visits, calls[CALL_ALLOCATES], "allocations", FIELD_FIGURE),
    FIELD(region_visits, calls[CALL_FREES], "frees", FIELD_FIGURE),
    FIELD(region_visits, calls[CALL_MAPS], "mappings", FIELD_FIGURE),
    NAMED(region_visits, peak_low_bytes, FIELD_FIGURE),
    NAMED(region_visits, peak_high_bytes, FIELD_FIGURE),
    {0},
};

const struct json_field json_module_fields[] = {
    NAMED(module, path, FIELD_TEXT),    NAMED(module, build_id, FIELD_OPTIONAL_TEXT),
    NAMED(module, bias, FIELD_HEX),     NAMED(module, size_bytes, FIELD_MEASURED),
    NAMED(module, mtime_ns, FIELD_HEX), {0},
};

const struct json_field json_snapshot_fields[] = {
    NAMED(snapshot, time_ns, FIELD_MEASURED),
    NAMED(snapshot, time_bytes, FIELD_MEASURED),
    NAMED(snapshot, heap_bytes, FIELD_FIGURE),
    NAMED(snapshot, highest_bytes, FIELD_MEASURED),
    NAMED(snapshot, extra_bytes, FIELD_FIGURE),
    NAMED(snapshot, stacks_bytes, FIELD_MEASURED),
    NAMED(snapshot, blocks, FIELD_MEASURED),
    GAUGE(GAUGE_RSS, "rss_bytes"),
    GAUGE(GAUGE_RSS_ANONYMOUS, "rss_anonymous_bytes"),
    GAUGE(GAUGE_RSS_FILE, "rss_file_bytes"),
    GAUGE(GAUGE_RSS_SHARED, "rss_shared_bytes"),
    GAUGE(GAUGE_MAPPED, "mapped_bytes"),
    GAUGE(GAUGE_ADDRESS_SPACE, "address_space_bytes"),
    GAUGE(GAUGE_OWN_RSS, "own_rss_bytes"),
    GAUGE(GAUGE_OWN_ADDRESS_SPACE, "own_address_space_bytes"),
    GAUGE(GAUGE_ALLOCATOR_ALLOCATED, "allocator_allocated_bytes"),
    GAUGE(GAUGE_ALLOCATOR_ACTIVE, "allocator_active_bytes"),
    GAUGE(GAUGE_ALLOCATOR_RESIDENT, "allocator_resident_bytes"),
    GAUGE(GAUGE_ALLOCATOR_RETAINED, "allocator_retained_bytes"),
    GAUGE(GAUGE_ALLOCATOR_BRK, "allocator_brk_bytes"),
    GAUGE(GAUGE_ALLOCATOR_KEPT, "allocator_kept_bytes"),
    NAMED(snapshot, label, FIELD_OPTIONAL_TEXT),
    NAMED(snapshot, peak, FIELD_FLAG),
    NAMED(snapshot, detailed, FIELD_FLAG),
    NAMED(snapshot, has_sites, FIELD_FLAG),
    NAMED(snapshot, change_count, FIELD_UNSIGNED),
    {0},
};
_Static_assert(GAUGE_COUNT == GAUGE_MAPPED + 1, "every gauge needs a field");
_Static_assert(sizeof(size_t) == sizeof(uint64_t), "change_count is read as a uint64_t");

const struct json_field json_size_fields[] = {
    NAMED(json_size_bucket, min_bytes, FIELD_UNSIGNED),
    NAMED(json_size_bucket, max_bytes, FIELD_UNSIGNED),
    FIELD(json_size_bucket, counts.allocations, "allocations", FIELD_FIGURE),
    FIELD(json_size_bucket, counts.bytes, "allocated_bytes", FIELD_FIGURE),
    {0},
};

const char *const json_measure_keys[] = {
    [MEASURE_PEAK_BYTES] = "bytes_at_peak",        [MEASURE_LIVE_BYTES] = "live_bytes",
    [MEASURE_LIVE_BLOCKS] = "live_blocks",         [MEASURE_ALLOCATIONS] = "allocations",
    [MEASURE_ALLOCATED_BYTES] = "allocated_bytes", [MEASURE_FREES] = "frees",
    [MEASURE_TEMPORARY] = "temporary_allocations",
};

const char *const json_failure_keys[] = {
    [FAILURE_FIRST] = "first", [FAILURE_LARGEST] = "largest", [FAILURE_LAST] = "last"};

const char *const json_frame_kinds[] = {
    [FRAME_CODE] = "code", [FRAME_REGION] = "region", [FRAME_NOTE] = "note"};

static const struct json_column frame_columns[] = {
    COLUMN(frame, kind, "kind", CODING_PLAIN),
    COLUMN(frame, module, "module", CODING_PLAIN),
    COLUMN(frame, offset, "offset", CODING_PLAIN),
    COLUMN(frame, function_offset, "function_offset", CODING_PLAIN),
    COLUMN(frame, location_count, "location_count", CODING_PLAIN),
    {0},
};

static const struct json_column location_columns[] = {
    COLUMN(json_location, function, "function", CODING_PLAIN),
    COLUMN(json_location, file, "file", CODING_PLAIN),
    COLUMN(json_location, line, "line", CODING_PLAIN),
    {0},
};

static const struct json_column definition_columns[] = {
    COLUMN(json_location, qualified, "qualified_name", CODING_PLAIN),
    COLUMN(json_location, defining_file, "file", CODING_PLAIN),
    COLUMN(json_location, defining_line, "line", CODING_PLAIN),
    {0},
};

static const struct json_column symbol_columns[] = {
    COLUMN(json_location, symbol, "symbol", CODING_PLAIN),
    {0},
};

static const struct json_column callee_columns[] = {
    COLUMN(json_callee, frame, "frame", CODING_PLAIN),
    COLUMN(json_callee, symbol, "symbol", CODING_PLAIN),
    {0},
};

static const struct json_column region_call_columns[] = {
    COLUMN(region_calls, stack, "stack_step", CODING_STEP),
    COLUMN(region_calls, kind, "kind", CODING_PLAIN),
    COLUMN(region_calls, count, "calls", CODING_PLAIN),
    COLUMN(region_calls, aborted, "aborted", CODING_PLAIN),
    {0},
};

const struct json_table json_region_calls = {"region_calls", sizeof(struct region_calls),
                                             region_call_columns};

static const struct json_column stack_columns[] = {
    COLUMN(stack, caller, "caller_back", CODING_BACK),
    COLUMN(stack, frame, "frame", CODING_PLAIN),
    {0},
};

static const struct json_column site_columns[] = {
    COLUMN(site, stack, "stack_step", CODING_STEP),
    COLUMN(site, thread, "thread", CODING_PLAIN),
    {0},
};

const struct json_column json_type_column = COLUMN(site, type, "type", CODING_PLAIN);

static const char *const type_kinds[] = {[TYPE_OBJECT] = "object",
                                         [TYPE_VECTOR] = "vector",
                                         [TYPE_STRING] = "string",
                                         [TYPE_CONTAINER] = "container",
                                         NULL};

const struct json_field json_type_fields[] = {
    NAMED(type, name, FIELD_TEXT),
    {"kind", FIELD_CHOICE, offsetof(struct type, kind), type_kinds},
    NAMED(type, element_bytes, FIELD_MEASURED),
    {0},
};

const struct json_column json_grain_column = COLUMN(site, grain_bytes, "grain_bytes", CODING_PLAIN);

static const struct json_column change_columns[] = {
    COLUMN(change, site, "site_step", CODING_STEP),
    COLUMN(change, bytes, "bytes", CODING_PLAIN),
    {0},
};

static const struct json_column moment_columns[] = {
    COLUMN(moment, time_ns, "time_ns", CODING_PLAIN),
    COLUMN(moment, holding_count, "holding_count", CODING_PLAIN),
    {0},
};

static const struct json_column holding_columns[] = {
    COLUMN(holding, member, "process", CODING_PLAIN),
    COLUMN(holding, bytes[HELD_HEAP], "heap_bytes", CODING_PLAIN),
    COLUMN(holding, bytes[HELD_RESIDENT], "resident_bytes", CODING_PLAIN),
    {0},
};

const struct json_table json_moments = {"run_moments", sizeof(struct moment), moment_columns};
const struct json_table json_holdings = {"run_holdings", sizeof(struct holding), holding_columns};
const struct json_table json_frames = {"frames", sizeof(struct frame), frame_columns};
const struct json_table json_locations = {"locations", sizeof(struct json_location),
                                          location_columns};
const struct json_table json_definitions = {"definitions", sizeof(struct json_location),
                                            definition_columns};
const struct json_table json_symbols = {"symbols", sizeof(struct json_location), symbol_columns};
const struct json_table json_callees = {"allocation_functions", sizeof(struct json_callee),
                                        callee_columns};
const struct json_table json_stacks = {"stacks", sizeof(struct stack), stack_columns};
const struct json_table json_sites = {"sites", sizeof(struct site), site_columns};
const struct json_table json_changes = {"changes", sizeof(struct change), change_columns};

#define RESIDENT(part, key) FIELD(inspection, resident[part], key, FIELD_FIGURE)

const struct json_field json_inspection_fields[] = {
    NAMED(inspection, pause_ns, FIELD_FIGURE),
    RESIDENT(RESIDENT_LIVE, "resident_live_bytes"),
    RESIDENT(RESIDENT_ROUNDING, "rounding_bytes"),
    RESIDENT(RESIDENT_FREE_PAGES, "free_page_bytes"),
    RESIDENT(RESIDENT_ARENA_TOPS, "arena_top_bytes"),
    RESIDENT(RESIDENT_PINNED, "pinned_bytes"),
    RESIDENT(RESIDENT_MAPPINGS, "other_mapping_bytes"),
    RESIDENT(RESIDENT_STACKS, "stack_bytes"),
    RESIDENT(RESIDENT_FILES, "file_bytes"),
    {0},
};

const char *const json_root_kinds[] = {"global", "thread_local", "stack", "mapping", NULL};

const struct json_field json_root_fields[] = {
    {"kind", FIELD_CHOICE, offsetof(struct root, kind), json_root_kinds},
    NAMED(root, name, FIELD_TEXT),
    NAMED(root, file, FIELD_OPTIONAL_TEXT),
    NAMED(root, line, FIELD_MEASURED),
    NAMED(root, sole_bytes, FIELD_FIGURE),
    {0},
};

static const struct json_column finding_columns[] = {
    COLUMN(finding, site, "site", CODING_PLAIN),
    COLUMN(finding, leak_kind, "fate", CODING_PLAIN),
    COLUMN(finding, link, "link", CODING_PLAIN),
    COLUMN(finding, rule, "suppression", CODING_PLAIN),
    COLUMN(finding, amount.bytes, "bytes", CODING_PLAIN),
    COLUMN(finding, amount.blocks, "blocks", CODING_PLAIN),
    {0},
};

static const struct json_column path_node_columns[] = {
    COLUMN(path_node, parent, "parent", CODING_PLAIN),
    COLUMN(path_node, root, "root", CODING_PLAIN),
    COLUMN(path_node, site, "site", CODING_PLAIN),
    COLUMN(path_node, skips, "skips", CODING_PLAIN),
    {0},
};

static const struct json_column live_size_columns[] = {
    COLUMN(live_size, site, "site", CODING_PLAIN),
    COLUMN(live_size, bucket, "bucket", CODING_PLAIN),
    COLUMN(live_size, amount.bytes, "bytes", CODING_PLAIN),
    COLUMN(live_size, amount.blocks, "blocks", CODING_PLAIN),
    {0},
};

static const struct json_column pin_columns[] = {
    COLUMN(pin, site, "site", CODING_PLAIN),
    COLUMN(pin, bytes, "bytes", CODING_PLAIN),
    {0},
};

const struct json_table json_findings = {"findings", sizeof(struct finding), finding_columns};
const struct json_table json_path_nodes = {"hops", sizeof(struct path_node), path_node_columns};
const struct json_table json_live_sizes = {"live_sizes", sizeof(struct live_size),
                                           live_size_columns};
const struct json_table json_pins = {"pins", sizeof(struct pin), pin_columns};

static const struct json_column waste_columns[] = {
    COLUMN(waste, site, "site", CODING_PLAIN),
    COLUMN(waste, unused_bytes, "unused_capacity_bytes", CODING_PLAIN),
    COLUMN(waste, duplicate_bytes, "duplicate_bytes", CODING_PLAIN),
    {0},
};

static const struct json_column regrowth_columns[] = {
    COLUMN(regrowth, site, "site", CODING_PLAIN),
    COLUMN(regrowth, outgrown_bytes, "outgrown_bytes", CODING_PLAIN),
    COLUMN(regrowth, largest_bytes, "largest_bytes", CODING_PLAIN),
    {0},
};

const struct json_table json_wastes = {"wastes", sizeof(struct waste), waste_columns};
const struct json_table json_regrowths = {"regrowths", sizeof(struct regrowth), regrowth_columns};

const struct json_field json_path_field_fields[] = {
    FIELD(path_field, path_node, "hop", FIELD_ID),
    NAMED(path_field, name, FIELD_TEXT),
    {0},
};

const struct json_column json_kind_column = COLUMN(site, kind, "kind", CODING_PLAIN);

const struct json_field json_residency_fields[] = {
    NAMED(residency, time_ns, FIELD_FIGURE),
    NAMED(residency, rss_bytes, FIELD_FIGURE),
    NAMED(residency, swap_bytes, FIELD_FIGURE),
    NAMED(residency, heap_bytes, FIELD_FIGURE),
    NAMED(residency, cost_ns, FIELD_FIGURE),
    NAMED(residency, own_cost_ns, FIELD_MEASURED),
    {0},
};

static const struct json_column resident_site_columns[] = {
    COLUMN(site_residency, site, "site", CODING_PLAIN),
    COLUMN(site_residency, resident_bytes, "resident_bytes", CODING_PLAIN),
    COLUMN(site_residency, untouched_bytes, "untouched_bytes", CODING_PLAIN),
    COLUMN(site_residency, swapped_bytes, "swapped_bytes", CODING_PLAIN),
    {0},
};

static const struct json_column mapped_change_columns[] = {
    COLUMN(mapped_change, snapshot, "snapshot", CODING_PLAIN),
    COLUMN(mapped_change, site, "site", CODING_PLAIN),
    COLUMN(mapped_change, bytes, "bytes", CODING_PLAIN),
    {0},
};

const struct json_table json_resident_sites = {"resident_sites", sizeof(struct site_residency),
                                               resident_site_columns};
const struct json_table json_mapped_changes = {"mapped_changes", sizeof(struct mapped_change),
                                               mapped_change_columns};

struct json_column json_measure_column(enum measure measure)
{
    return (struct json_column){json_measure_keys[measure],
                                offsetof(struct site, measures) + measure * sizeof(int64_t),
                                sizeof(int64_t), CODING_PLAIN};
}
