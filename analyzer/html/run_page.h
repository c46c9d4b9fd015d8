#pragma once

#include <json-c/json_object.h>

#include "analyzer/whole_run/files.h"

struct json_object *run_page_data(const struct run_files *files, const struct selectors *selectors);
