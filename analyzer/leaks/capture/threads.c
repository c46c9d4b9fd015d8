#include "analyzer/leaks/capture/threads.h"

#include <string.h>

enum {
    VECTOR_WORDS = 512,
    MOST_THREADS = 1 << 22,
    MOST_DESCRIPTOR_WORDS = 1024,
    LARGEST_GAP_BYTES = 1 << 20, /* Between a descriptor and the end of its stack. */
    SMALLEST_STACK_BYTES = 16 << 10,
    IS_TERMINATED = 0x20, /* In a descriptor's flags, where libthread_db looks for it too. */
};

/* glibc's list_t. */
struct list_node {
    uintptr_t next, previous;
};

static void add_registers(struct living_thread *thread, const uintptr_t *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        array_push(&thread->registers, words[i]);
}

/* libc's wrappers of system calls keep nothing of their callers' in vector registers or the red
 * zone, where much that is stale lies. */
static struct living_thread stopped_thread(const struct capture *capture,
                                           const struct tracee *tracee)
{
    const struct registers *registers = &tracee->registers;
    bool is_in_wrapper = registers->system_call >= 0 &&
                         range_holds(capture->layout.libc, registers->program_counter);
    struct living_thread thread = {
        tracee->stands_in_for ? tracee->stands_in_for : tracee->thread, registers->thread_pointer,
        .lowest_in_use = registers->stack_pointer - (is_in_wrapper ? 0 : red_zone_bytes)};
    uintptr_t words[VECTOR_WORDS];
    memcpy(words, &registers->general, sizeof registers->general);
    add_registers(&thread, words, sizeof registers->general);
    if (!is_in_wrapper)
        add_registers(&thread, words, registers_read_vectors(tracee->thread, words, sizeof words));
    return thread;
}

static void add_saved_registers(const struct capture *capture, struct living_thread *thread,
                                struct address_range saved)
{
    uintptr_t words[VECTOR_WORDS];
    size_t bytes = saved.end - saved.start < sizeof words ? saved.end - saved.start : sizeof words;
    if (remote_read(&capture->remote, saved.start, words, bytes))
        add_registers(thread, words, bytes);
}

/* A thread that the exit has parked counts as it was before, without its signal's frame. */
static void undo_parking(struct capture *capture)
{
    struct parked_threads all = {0};
    struct id_map places = {0};
    remote_read(&capture->remote, capture->layout.parked_threads, &all, sizeof all);
    for (size_t i = 0; i < capture->threads.count; i++)
        id_map_intern(&places, (uint64_t)capture->threads.items[i].id, (uint32_t)i);
    struct parked_thread parked;
    for (size_t i = 0; i < all.count && remote_read(&capture->remote, (uintptr_t)(all.threads + i),
                                                    &parked, sizeof parked);
         i++) {
        uint32_t place = id_map_get(&places, (uint64_t)parked.tid);
        if (place >= capture->threads.count || parked.state != THREAD_IS_PARKED)
            continue;
        struct living_thread *thread = &capture->threads.items[place];
        thread->lowest_in_use = parked.stack_pointer - (parked.is_in_wrapper ? 0 : red_zone_bytes);
        thread->registers.count = 0;
        add_saved_registers(capture, thread, parked.registers);
        if (!parked.is_in_wrapper)
            add_saved_registers(capture, thread, parked.vectors);
    }
    id_map_free(&places);
}

void capture_threads(struct capture *capture)
{
    const struct ending_thread *ending = &capture->layout.ending;
    if (capture->halt.waiting_thread) {
        struct living_thread thread = {ending->tid, ending->thread_pointer,
                                       .lowest_in_use = ending->stack_pointer};
        add_registers(&thread, ending->registers, sizeof ending->registers);
        array_push(&capture->threads, thread);
    }
    for (size_t i = 0; i < capture->halt.threads.count; i++)
        if (capture->halt.threads.items[i].state == TRACEE_STOPPED)
            array_push(&capture->threads, stopped_thread(capture, &capture->halt.threads.items[i]));
    undo_parking(capture);
}

/* glibc does not publish where a descriptor has its stack's start and size. They are the two words
 * that describe a range which ends just after the descriptor. */
static bool read_descriptor(const struct capture *capture, uintptr_t address,
                            struct thread_stack *stack, uint32_t *flags)
{
    const struct thread_descriptors *layout = &capture->layout.descriptors;
    uintptr_t words[MOST_DESCRIPTOR_WORDS];
    if (layout->size > sizeof words || layout->flags_offset + sizeof *flags > layout->size ||
        !remote_read(&capture->remote, address, words, layout->size))
        return false;
    memcpy(flags, (char *)words + layout->flags_offset, sizeof *flags);
    for (size_t i = layout->size / WORD; i-- > 1;) {
        uintptr_t start = words[i - 1], size = words[i];
        if (start < address && size >= SMALLEST_STACK_BYTES && size < start &&
            start + size - (address + layout->size) < LARGEST_GAP_BYTES) {
            *stack = (struct thread_stack){{start, start + size}, .descriptor = address};
            return true;
        }
    }
    return false;
}

/* A list that a stopped thread is changing is followed only as far as it is sound. */
static void add_stacks(const struct capture *capture, stack_list *stacks, uintptr_t head,
                       enum stack_state state)
{
    uintptr_t previous = head, at = remote_word(&capture->remote, head);
    struct list_node node;
    for (int count = 0;
         at != head && count < MOST_THREADS &&
         remote_read(&capture->remote, at, &node, sizeof node) && node.previous == previous;
         count++, previous = at, at = node.next) {
        struct thread_stack stack;
        uint32_t flags;
        if (!read_descriptor(capture, at - capture->layout.descriptors.list_offset, &stack, &flags))
            continue;
        /* A fork puts the other threads' stacks into the cache as they are. */
        stack.state =
            state == STACK_RELEASED && !(flags & IS_TERMINATED) ? STACK_LEFT_BY_FORK : state;
        array_push(stacks, stack);
    }
}

/* The head of the cache of released stacks is not published, but has always followed the others. */
stack_list thread_stacks(const struct capture *capture)
{
    const struct thread_descriptors *layout = &capture->layout.descriptors;
    stack_list stacks = {0};
    if (!layout->list_offset)
        return stacks;
    add_stacks(capture, &stacks, layout->on_own_stacks, STACK_IN_USE);
    add_stacks(capture, &stacks, layout->on_programs_stacks, STACK_OF_PROGRAM);
    add_stacks(capture, &stacks, layout->on_programs_stacks + sizeof(struct list_node),
               STACK_RELEASED);
    return stacks;
}
