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

/* The page opens on the metric or snapshot that the selectors chose. */
void page_write(const struct page_request *request, FILE *out);

/* The page of a whole run. */
void page_write_run(const struct run_files *files, const struct selectors *selectors, FILE *out);

struct json_object *run_page_data(const struct run_files *files, const struct selectors *selectors);
