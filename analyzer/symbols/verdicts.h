/* Judges all of a module's addresses by --alloc-fn and --ignore-fn, for the library. */
#pragma once

#include "analyzer/symbols/symbolizer.h"
#include "include/verdicts.h"

struct verdicts {
    ARRAY(struct verdict) list;
};

/* False if the file is no longer the one that was loaded, and its names are not to be had. */
bool symbolizer_judge_module(struct symbolizer *symbolizer, const struct module *module,
                             const struct settings *settings, struct verdicts *verdicts);
