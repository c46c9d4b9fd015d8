/* Programs for which massline needs more memory or disk than it can get. */

#include <sys/resource.h>
#include <sys/wait.h>

#include "scenario.h"

ALLOCATOR(early)
ALLOCATOR(leaf)

NOINLINE static void by_many_stacks(int depth)
{
    if (depth == 0) {
        free(leaf(100));
        return;
    }
    by_many_stacks(depth - 1);
    by_many_stacks(depth - 1);
    keep(NULL);
}

/* DEPTH: 2 to that power stacks. */
static void many_stacks(char **arguments)
{
    early(5000);
    by_many_stacks(atoi(arguments[0]));
    puts("done");
}

/* For a while, nothing more can be mapped. */
static void no_room(char **arguments)
{
    (void)arguments;
    early(5000);
    free(leaf(100));
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){MIB, limit.rlim_max}) == 0);
    by_many_stacks(16);
    setrlimit(RLIMIT_AS, &limit);
    puts("done");
}

/* DEPTH: the same in a child. */
static void in_child(char **arguments)
{
    by_many_stacks(10);
    pid_t child = fork();
    if (child == 0) {
        early(2 * MIB);
        many_stacks(arguments);
        return;
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

SCENARIOS(SCENARIO(many_stacks), SCENARIO(no_room), SCENARIO(in_child))
