/* The library's question about an allocator inside a program; see include/patches.h. It is not for
 * users. */
#pragma once

/* Returns the exit status. */
int run_plan_patches(char **words);
