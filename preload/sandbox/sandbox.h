/* The program enters a seccomp sandbox. The hooks call these around the call that asks for it. */
#pragma once

#include "preload/os/seccomp.h"

/* `filter` is the program's pointer, which may be bad. Each returns what confinement_after takes.
 */
struct sandbox_rule *confinement_before_filter(const struct sock_fprog *filter, hook_frame frame);
struct sandbox_rule *confinement_before_strict_mode(hook_frame frame);
void confinement_after(struct sandbox_rule *rule, bool is_in_force);

/* PR_SET_NO_NEW_PRIVS has been set. */
void confinement_is_possible(hook_frame frame);
