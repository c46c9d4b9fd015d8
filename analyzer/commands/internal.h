/* The library's helper under --leak-check; see include/process_layout.h. It is not for users. */
#pragma once

/* Returns the exit status. */
int run_inspect_at_exit(char **words);

/* The library's question under --ignore-fn; see include/verdicts.h. It is not for users. */

/* Returns the exit status. */
int judge_module(char **words);

/* The library's question about an allocator inside a program; see include/patches.h. It is not for
 * users. */

/* Returns the exit status. */
int run_plan_patches(char **words);
