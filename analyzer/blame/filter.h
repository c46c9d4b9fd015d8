/* --focus and --hide: which sites a name selects. */
#pragma once

#include "analyzer/blame/blame.h"

/* Fills in the blame's `included`, `filtered`, `unmatched_focus` and `matches`. */
void filter_sites(struct blame *blame);
