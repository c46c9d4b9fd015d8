/* Notices modules whose allocations do not reach the hooks, so that the profile can say so. */
#pragma once

/* The program, or an earlier preload, has a malloc of its own. */
void bypass_check_own_malloc(void);

/* A library opened with RTLD_DEEPBIND or dlmopen is bound straight to an allocator. Takes the
 * loader's lock. */
void bypass_check_deep_binding(void);
