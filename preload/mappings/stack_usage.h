/* --stacks: the most that the threads' stacks have had resident at once. */
#pragma once

/* Changes what a new thread is to run, so that its stack is known even if it never allocates. */
void stack_usage_wrap(void *(**routine)(void *), void **argument);

/* Updates the header's latest gauges. */
void stack_usage_measure(void);

void stack_usage_after_fork(void);
