/* What a process's files are called. */
#pragma once

#include "analyzer/launch/finish.h"

bool name_outputs(const struct finisher *finisher, struct recording *recording,
                  struct run_outputs *outputs, struct error *error);

/* True if the file is the JSON profile of a process of this run that has ended. */
bool holds_namesake(const char *path, const char *run_id);
