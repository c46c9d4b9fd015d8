#include "preload/store/plan.h"

#include "preload/os/kernel.h"

static struct run_plan own_plan;
static char variable[RUN_PLAN_TEXT_SIZE];
static enum plan_origin origin;

const struct run_plan *const plan = &own_plan;

const char *plan_in(char *const *environment)
{
    const char *text = environment_value(environment, RUN_PLAN_VARIABLE);
    return text && text[0] ? text : environment_value(environment, INJECTED_PLAN_VARIABLE);
}

bool plan_settle(char **environment)
{
    static char message[OPTION_MESSAGE_SIZE];
    const char *inherited = plan_in(environment);
    const char *options = environment_value(environment, "MASSLINE_OPTIONS");
    origin = inherited ? PLAN_INHERITED : PLAN_MADE;
    if (origin == PLAN_MADE ? run_plan_make(&own_plan, options ? options : "", environment, message)
                            : run_plan_parse(&own_plan, inherited, message))
        return run_plan_format(plan, variable);
    kernel_say("the program runs unprofiled: ", message);
    origin = PLAN_REFUSED;
    return false;
}

enum plan_origin plan_origin(void)
{
    return origin;
}

char *plan_variable(void)
{
    return variable;
}

bool plan_take(const char *text)
{
    static char message[OPTION_MESSAGE_SIZE];
    origin = PLAN_INHERITED;
    return run_plan_parse(&own_plan, text, message) && run_plan_format(plan, variable);
}
