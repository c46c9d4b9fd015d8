/* The stacks of the target's threads, living and dead. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

enum stack_state {
    STACK_IN_USE,       /* Its thread lives, or has ended and may yet be joined. */
    STACK_OF_PROGRAM,   /* The same, in memory that the program gave for it. */
    STACK_RELEASED,     /* Its thread was joined or detached; glibc keeps it for another. */
    STACK_LEFT_BY_FORK, /* Its thread runs on only in the parent. */
};

struct thread_stack {
    struct address_range range;
    uintptr_t descriptor; /* glibc's struct pthread, at the top of the stack. */
    enum stack_state state;
};

typedef ARRAY(struct thread_stack) stack_list;

/* All but the one that the kernel made for the main thread. */
stack_list thread_stacks(const struct capture *capture);
