/* One picture of `top`, as lines of text. */
#pragma once

#include "analyzer/render/terminal.h"
#include "analyzer/top/watch.h"

enum top_order { TOP_BY_LIVE, TOP_BY_GROWTH, TOP_BY_MAPPED, TOP_BY_RESIDENT, TOP_BY_UNTOUCHED };

struct top_view {
    enum top_order order;
    bool since_start;     /* The chart shows that, and not just the recent past. */
    bool lists_processes; /* Those of the whole run, in place of the target's functions. */
    int height;           /* In lines; 0 for no limit. */
    size_t limit;         /* Of functions. */
};

/* Line numbers, for a screen to colour by. */
struct top_layout {
    int warnings, chart, children_heading, table_heading;
};

struct top_layout top_frame_print(struct terminal *terminal, const struct watch *watch,
                                  const struct top_view *view);
