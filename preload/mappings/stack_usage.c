#include "preload/mappings/stack_usage.h"

#include <pthread.h>

#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/guard.h"

enum { PAGES_PER_QUESTION = 2048 };

struct thread_stack {
    struct thread_stack *next;
    void *(*routine)(void *);
    void *argument;
    struct address_range range;
    bool in_use;
};

static struct thread_stack *stacks; /* Under the lock, like all below. */
static uintptr_t main_stack_bottom;
static pthread_key_t ending_key;

static uint64_t resident_bytes(struct address_range range)
{
    static unsigned char is_resident[PAGES_PER_QUESTION];
    uint64_t pages = 0;
    for (uintptr_t at = range.start; at < range.end; at += PAGES_PER_QUESTION * page_size) {
        size_t count = (range.end - at) / page_size;
        count = count < PAGES_PER_QUESTION ? count : PAGES_PER_QUESTION;
        if (system_call(SYS_mincore, at, count * page_size, is_resident) != 0)
            break;
        while (count > 0)
            pages += is_resident[--count] & 1;
    }
    return pages * page_size;
}

/* The kernel grows this one downwards, and keeps a gap below it. */
static struct address_range main_stack(void)
{
    uintptr_t top = round_up((uintptr_t)initial_arguments(), page_size);
    unsigned char is_resident;
    if (!main_stack_bottom)
        main_stack_bottom = top;
    while (system_call(SYS_mincore, main_stack_bottom - page_size, 1, &is_resident) == 0)
        main_stack_bottom -= page_size;
    return (struct address_range){main_stack_bottom, top};
}

void stack_usage_measure(void)
{
    lock_take();
    uint64_t bytes = resident_bytes(main_stack());
    for (const struct thread_stack *stack = stacks; stack; stack = stack->next)
        bytes += resident_bytes(stack->range);
    if (bytes > owner_header()->latest.stacks)
        owner_header()->latest.stacks = bytes;
    lock_release();
}

/* Runs however the thread ends, while its pages are still there. */
static void leave_stack(void *value)
{
    struct thread_stack *stack = value;
    lock_take();
    stack_usage_measure();
    stack->range = (struct address_range){0};
    stack->in_use = false;
    lock_release();
}

static struct address_range own_stack(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 0;
    hook_set_aside(true); /* glibc allocates here. */
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    hook_set_aside(false);
    return (struct address_range){round_up((uintptr_t)bottom, page_size),
                                  ((uintptr_t)bottom + size) & -page_size};
}

static void *run_thread(void *argument)
{
    struct thread_stack *stack = argument;
    pthread_setspecific(ending_key, stack);
    struct address_range range = own_stack();
    lock_take();
    stack->range = range;
    lock_release();
    return stack->routine(stack->argument);
}

void stack_usage_wrap(void *(**routine)(void *), void **argument)
{
    lock_take();
    if (!stacks)
        pthread_key_create(&ending_key, leave_stack);
    struct thread_stack *stack = stacks;
    while (stack && stack->in_use)
        stack = stack->next;
    if (!stack && (stack = memory_take(sizeof *stack))) {
        stack->next = stacks;
        stacks = stack;
    }
    if (stack) {
        *stack = (struct thread_stack){stack->next, *routine, *argument, .in_use = true};
        *routine = run_thread;
        *argument = stack;
    }
    lock_release();
}

void stack_usage_after_fork(void)
{
    for (struct thread_stack *stack = stacks; stack; stack = stack->next)
        if (!range_holds(stack->range, (uintptr_t)HOOK_FRAME))
            *stack = (struct thread_stack){.next = stack->next};
}
