#include "preload/process/stack_usage.h"

#include <pthread.h>

#include "preload/base/memory.h"
#include "preload/hooks/guard.h"
#include "preload/process/environment.h"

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
    for (uintptr_t at = range.start; at < range.end;
         at += PAGES_PER_QUESTION * recorder.page_size) {
        size_t count = (range.end - at) / recorder.page_size;
        count = count < PAGES_PER_QUESTION ? count : PAGES_PER_QUESTION;
        if (system_call(SYS_mincore, at, count * recorder.page_size, is_resident) != 0)
            break;
        while (count > 0)
            pages += is_resident[--count] & 1;
    }
    return pages * recorder.page_size;
}

/* The kernel grows this one downwards, and keeps a gap below it. */
static struct address_range main_stack(void)
{
    uintptr_t top = round_up((uintptr_t)initial_arguments(), recorder.page_size);
    unsigned char is_resident;
    if (!main_stack_bottom)
        main_stack_bottom = top;
    while (system_call(SYS_mincore, main_stack_bottom - recorder.page_size, 1, &is_resident) == 0)
        main_stack_bottom -= recorder.page_size;
    return (struct address_range){main_stack_bottom, top};
}

void stack_usage_measure(void)
{
    if (recorder.sandboxed)
        return;
    recorder_lock();
    uint64_t bytes = resident_bytes(main_stack());
    for (const struct thread_stack *stack = stacks; stack; stack = stack->next)
        bytes += resident_bytes(stack->range);
    if (bytes > recorder.header->latest.stacks)
        recorder.header->latest.stacks = bytes;
    recorder_unlock();
}

/* Runs however the thread ends, while its pages are still there. */
static void leave_stack(void *value)
{
    struct thread_stack *stack = value;
    recorder_lock();
    if (wiped.generation)
        stack_usage_measure();
    stack->range = (struct address_range){0};
    stack->in_use = false;
    recorder_unlock();
}

static struct address_range own_stack(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 0;
    this_thread.busy = HOOK_FRAME; /* glibc allocates here, and that is not the program's doing. */
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    hook_leave();
    return (struct address_range){round_up((uintptr_t)bottom, recorder.page_size),
                                  ((uintptr_t)bottom + size) & -recorder.page_size};
}

static void *run_thread(void *argument)
{
    struct thread_stack *stack = argument;
    pthread_setspecific(ending_key, stack);
    struct address_range range = own_stack();
    recorder_lock();
    stack->range = range;
    recorder_unlock();
    return stack->routine(stack->argument);
}

void stack_usage_wrap(void *(**routine)(void *), void **argument)
{
    recorder_lock();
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
    recorder_unlock();
}

void stack_usage_after_fork(void)
{
    for (struct thread_stack *stack = stacks; stack; stack = stack->next)
        if (!range_holds(stack->range, (uintptr_t)HOOK_FRAME))
            *stack = (struct thread_stack){.next = stack->next};
}
