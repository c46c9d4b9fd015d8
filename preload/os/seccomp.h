/* What the process's seccomp sandbox allows. The hooks show each filter here as it is installed,
 * and it is then run on the library's own calls. One thread's filter is taken to bind them all. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

#include "preload/os/basics.h"

bool sandbox_allows(long number, const long arguments[6]);

/* True under any filter that this program has installed, or in strict mode. */
bool sandbox_is_entered(void);

/* For a detach, which unmaps the rules. Every call is then allowed. */
void sandbox_forget(void);

bool sandbox_is_strict(void);

bool sandbox_allows_locking(void);

/* False if the library cannot even manage its memory. */
bool sandbox_allows_recording(void);

/* False if a file could be created, but not be finished or removed. */
bool sandbox_allows_file(void);

/* False if the library might be killed in a program that inherits the filters. */
bool sandbox_allows_starting(void);

struct sandbox_rule {
    struct sandbox_rule *next;
    _Atomic bool is_withdrawn;
    unsigned length; /* 0 in strict mode. */
    struct sock_filter program[];
};

/* A rule binds the library from before the kernel is asked to enforce it. sandbox_settle follows
 * with the kernel's answer. The caller holds the lock. */
void sandbox_propose(struct sandbox_rule *rule);
void sandbox_settle(struct sandbox_rule *rule, bool is_in_force);

/* A filter that cannot be read is in force, or may soon be: only manage memory, until one is seen.
 */
void sandbox_expect_unseen(void);

/* After PR_SET_NO_NEW_PRIVS the program could install one past libc. That is no sandbox yet, but
 * from now on the kernel is asked before each call that does more than manage memory. */
void sandbox_become_wary(void);
