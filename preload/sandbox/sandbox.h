/* The program enters a seccomp sandbox. The hooks call these around the call that asks for it. */
#pragma once

#include "preload/os/seccomp.h"

/* `filter` is the program's pointer, which may be bad. Each returns what sandbox_after_request
 * takes.
 */
struct sandbox_rule *sandbox_before_filter(const struct sock_fprog *filter, hook_frame frame);
struct sandbox_rule *sandbox_before_strict_mode(hook_frame frame);
void sandbox_after_request(struct sandbox_rule *rule, bool is_in_force);

/* PR_SET_NO_NEW_PRIVS has been set. */
void sandbox_after_no_new_privs(hook_frame frame);
