/* The library's question under --ignore-fn; see include/verdicts.h. It is not for users. */
#pragma once

/* Returns the exit status. */
int judge_module(char **words);
