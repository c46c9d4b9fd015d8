/* Whose a JSON profile is, found without reading its tables. */
#pragma once

#include "analyzer/formats/input.h"
#include "analyzer/model/importance.h"

struct json_head {
    char *run_id; /* Or NULL. The caller frees it. */
    struct importance importance;
};

/* False for a file that names no run. With a `run_id`, it is false too for another run's profile,
 * of which it reads as little as it can. */
bool json_head_read(const char *path, const char *run_id, struct json_head *head);

/* True if what has been read of the input holds "format": "massline". */
bool json_head_is_ours(struct input *input);
