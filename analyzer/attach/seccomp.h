/* Whether a process's seccomp filters might kill it for what an attach has it do. */
#pragma once

#include <sys/types.h>

#include "analyzer/base/error.h"

bool seccomp_allows_attaching(pid_t pid, struct error *error);
