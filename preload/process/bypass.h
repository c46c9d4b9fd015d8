/* Notices modules whose allocations do not reach the hooks, so that the profile can say so. */
#pragma once

/* The program, or an earlier preload, has a malloc of its own. */
void bypass_check_own_malloc(void);

/* A library opened with dlmopen, or with RTLD_DEEPBIND and an allocator of its own, is bound
 * straight to that. Takes the loader's lock. */
void bypass_check_deep_binding(void);
