/* Follows a program whose environment would lose the library: one that is cleared, or whose
 * LD_PRELOAD is replaced, or has an allocator put in front.
 *
 * The program is given two more entries at the end: a second LD_PRELOAD, which is the one that the
 * loader heeds, and the run's plan. It removes them before its own code runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool inject_is_needed(char *const *environment);

/* False if the library could not start in a new program, whatever that is. */
bool inject_library_can_start(void);

struct injection {
    char *preload, *plan; /* NAME=VALUE */
};

/* The texts go in `room`, which holds inject_size bytes. */
size_t inject_size(char *const *environment);
struct injection inject_make(char *const *environment, char *room);

/* --trace-children-skip and --trace-children-skip-by-arg. */

/* True if they name this program. `arguments` may be NULL. */
bool follow_skips(const char *path, char *const *arguments);

/* Hooks pidfd_spawn and pidfd_spawnp where libc has them. Programs probe for these with weak
 * symbols, so they cannot be exported. */
void exec_calls_rebind(void);
