/* The target's threads, living and dead, and where their stacks are. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

struct living_thread {
    pid_t id;
    uintptr_t thread_pointer;
    uintptr_t lowest_in_use; /* Of its stack. */
    ARRAY(uintptr_t) registers;
};

typedef ARRAY(struct living_thread) thread_list;

thread_list living_threads(const struct capture *capture);
void living_threads_free(thread_list *threads);

/* glibc keeps a thread's descriptor at the top of its stack, and keeps both for another thread. */
struct thread_stack {
    struct address_range range;
    uintptr_t descriptor;
    bool has_guard; /* So glibc made it, and not the program. */
    bool is_joined;
};

/* False unless a descriptor lies in the page that ends here. */
bool thread_stack_ending_at(const struct remote *remote, uintptr_t end, struct thread_stack *stack);
