/* Looking at a running process's memory from outside, on behalf of its recording. */
#pragma once

#include "analyzer/recording/recording.h"
#include "common/residency.h"

/* Refreshes the header's gauges, and reads the process's pages if its RSS calls for that. False if
 * the process is not there. */
bool recording_observe(struct recording *recording, enum residency_moment moment);
