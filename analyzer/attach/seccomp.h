/* Whether a process's seccomp filters might kill it for what an attach has it do. */
#pragma once

#include "analyzer/attach/inferior.h"
#include "analyzer/tracing/tracee.h"

/* It stops each thread that has filters in turn. */
bool seccomp_allows_attaching(const struct inferior *inferior, struct error *error);

enum seccomp_purpose { TO_RECORD, TO_RELEASE_TABLES };

/* For a thread that is stopped, and may have been given a filter since. */
bool seccomp_allows_thread(const struct inferior *inferior, const struct tracee *tracee,
                           enum seccomp_purpose purpose, struct error *error);
