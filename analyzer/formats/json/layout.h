/* Where each part of the model stands in the JSON. The writer and the reader share these tables. */
#pragma once

#include "analyzer/model/profile.h"

enum json_field_type {
    FIELD_FIGURE,        /* int64_t, from 0 to LIMIT_FIGURE */
    FIELD_MEASURED,      /* the same, or null for UNMEASURED */
    FIELD_UNSIGNED,      /* uint64_t */
    FIELD_ID,            /* uint32_t, or null for NO_ID */
    FIELD_CODE,          /* int, from 0 to 255; null reads as 0 */
    FIELD_PERCENT,       /* double */
    FIELD_FLAG,          /* bool */
    FIELD_CHOICE,        /* an enum: the index of one of `choices` */
    FIELD_TEXT,          /* const char * */
    FIELD_OPTIONAL_TEXT, /* the same, or null */
    FIELD_TEXTS,         /* ARRAY(const char *) */
    FIELD_HEX,           /* 64 bits in a string, since jq rounds large numbers; null for all ones */
};

/* A table ends with a row that has no key. */
struct json_field {
    const char *key;
    enum json_field_type type;
    size_t offset;
    const char *const *choices; /* NULL-terminated. */
};

/* Of struct profile. */
extern const struct json_field json_head_fields[], json_summary_fields[];

extern const struct json_field json_ended_fields[], json_settings_fields[], json_warning_fields[],
    json_failure_fields[], json_thread_fields[], json_module_fields[], json_snapshot_fields[],
    json_other_process_fields[], json_sampling_fields[], json_pool_fields[],
    json_region_visit_fields[];

struct json_size_bucket {
    uint64_t min_bytes, max_bytes;
    struct size_bucket counts;
};

extern const struct json_field json_size_fields[];

extern const char *const json_measure_keys[MEASURE_COUNT];
extern const char *const json_failure_keys[FAILURE_KINDS];
extern const char *const json_frame_kinds[];

/* Ids that mostly rise are stored as small differences. */
enum json_column_coding {
    CODING_PLAIN,
    CODING_STEP, /* Less the previous row's value. */
    CODING_BACK, /* The row's own number, less the value. */
};

/* One field of every row of a bulk table. Fields are stored as signed, so NO_ID is -1. */
struct json_column {
    const char *key;
    size_t offset, width;
    enum json_column_coding coding;
};

struct json_table {
    const char *key;
    size_t row_size;
    const struct json_column *columns; /* Ends with one that has no key. */
};

/* A location whose texts are indexes into "names". Locations are stored in their frames' order. */
struct json_location {
    uint32_t function, file, line;
    uint32_t qualified, defining_file, defining_line;
    uint32_t symbol;
};

/* A frame that called an allocation function. */
struct json_callee {
    uint32_t frame, symbol;
};

extern const struct json_table json_frames, json_locations, json_stacks, json_changes;

/* Optional: the whole run. */
extern const struct json_field json_run_fields[], json_member_fields[];
extern const struct json_table json_moments, json_holdings;

/* Optional: an inspection. */
extern const struct json_field json_inspection_fields[], json_root_fields[];
extern const struct json_table json_findings, json_path_nodes, json_live_sizes, json_pins;
extern const char *const json_root_kinds[];

/* Optional: what savings are worked out from, and the fields on the ways from roots. */
extern const struct json_table json_regrowths, json_wastes;
extern const struct json_field json_path_field_fields[];

/* Optional: more columns of the locations. */
extern const struct json_table json_definitions, json_symbols;

/* Optional: older profiles lack these. */
extern const struct json_table json_callees, json_region_calls;

/* Has a further column for each measure, which is null if that was not measured. */
extern const struct json_table json_sites;
struct json_column json_measure_column(enum measure measure);

/* And one more if any has a type. */
extern const struct json_column json_type_column;
extern const struct json_field json_type_fields[];

/* And one more under sampling. */
extern const struct json_column json_grain_column;

/* Memory beside the heap. The column is one of the sites'. */
extern const struct json_column json_kind_column;
extern const struct json_field json_residency_fields[];
extern const struct json_table json_resident_sites, json_mapped_changes;
