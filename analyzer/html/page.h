/* The offline page: the files of page/, and the profile's data, as one HTML file. */
#pragma once

#include <json-c/json_object.h>
#include <stdio.h>

#include "analyzer/compare/matching.h"
#include "analyzer/whole_run/files.h"

struct page_request {
    const struct blame *blames[SIDES]; /* The old one is the baseline, or NULL. */
    const char *paths[SIDES];
};

void page_write(const struct page_request *request, FILE *out);

struct html_options {
    const char *output, *baseline;
    bool whole_run;
    struct selectors selectors;
};

/* The page opens on the metric or snapshot that the selectors chose. */
bool page_save(const struct html_options *options, const char *input, struct error *error);

/* The page of a whole run. The paths end with NULL. */
bool page_save_run(const struct html_options *options, char *const *inputs, struct error *error);

struct json_object *run_page_data(const struct run_files *files, const struct selectors *selectors);
