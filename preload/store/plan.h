/* The run's plan, as this process has it. It does not change after the start. */
#pragma once

#include "common/run_plan.h"
#include "preload/os/basics.h"

extern INTERNAL const struct run_plan *const plan;

/* Stands in for RUN_PLAN_VARIABLE where that might be missing; see children/follow.h. */
#define INJECTED_PLAN_VARIABLE "MASSLINE_PLAN"

/* The plan's text in the environment, or NULL. */
const char *plan_in(char *const *environment);

enum plan_origin { PLAN_NONE, PLAN_MADE, PLAN_INHERITED, PLAN_REFUSED };

/* Takes it from the environment, or makes it there. False, with a message, if it cannot be had. */
bool plan_settle(char **environment);

enum plan_origin plan_origin(void);

/* Takes it from the variable's value. */
bool plan_take(const char *text);

/* "MASSLINE_RUN=..." */
char *plan_variable(void);
