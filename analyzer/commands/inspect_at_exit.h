/* The library's errand under --leak-check; see include/process_layout.h. It is not for users. */
#pragma once

/* Returns the exit status. */
int run_inspect_at_exit(char **words);
