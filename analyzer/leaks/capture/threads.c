#include "analyzer/leaks/capture/threads.h"

#include <pthread.h>
#include <string.h>

enum {
    VECTOR_WORDS = 512,
    PAGE_WORDS = 512,
    PAGE_BYTES = 4096,
    /* In a descriptor, from the futex_offset of its robust list, which the kernel's ABI fixes. */
    WORDS_BACK_TO_ID = 3,
    BYTES_BACK_TO_START = 744,
};

#define FUTEX_OFFSET                                                                               \
    (offsetof(pthread_mutex_t, __data.__lock) - offsetof(pthread_mutex_t, __data.__list.__next))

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
    struct living_thread thread = {tracee->thread, registers->thread_pointer,
                                   .lowest_in_use = registers->stack_pointer -
                                                    (is_in_wrapper ? 0 : red_zone_bytes)};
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
static void undo_parking(const struct capture *capture, thread_list *threads)
{
    struct parked_threads all = {0};
    struct id_map places = {0};
    remote_read(&capture->remote, capture->layout.parked_threads, &all, sizeof all);
    for (size_t i = 0; i < threads->count; i++)
        id_map_intern(&places, (uint64_t)threads->items[i].id, (uint32_t)i);
    struct parked_thread parked;
    for (size_t i = 0; i < all.count && remote_read(&capture->remote, (uintptr_t)(all.threads + i),
                                                    &parked, sizeof parked);
         i++) {
        uint32_t place = id_map_get(&places, (uint64_t)parked.tid);
        if (place == NO_ID || parked.state != THREAD_IS_PARKED)
            continue;
        struct living_thread *thread = &threads->items[place];
        thread->lowest_in_use = parked.stack_pointer - (parked.is_in_wrapper ? 0 : red_zone_bytes);
        thread->registers.count = 0;
        add_saved_registers(capture, thread, parked.registers);
        if (!parked.is_in_wrapper)
            add_saved_registers(capture, thread, parked.vectors);
    }
    id_map_free(&places);
}

thread_list living_threads(const struct capture *capture)
{
    thread_list threads = {0};
    const struct ending_thread *ending = &capture->layout.ending;
    if (capture->halt.waiting_thread) {
        struct living_thread thread = {ending->tid, ending->thread_pointer,
                                       .lowest_in_use = ending->stack_pointer};
        add_registers(&thread, ending->registers, sizeof ending->registers);
        array_push(&threads, thread);
    }
    for (size_t i = 0; i < capture->halt.threads.count; i++)
        if (capture->halt.threads.items[i].state == TRACEE_STOPPED)
            array_push(&threads, stopped_thread(capture, &capture->halt.threads.items[i]));
    undo_parking(capture, &threads);
    return threads;
}

void living_threads_free(thread_list *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        array_free(&threads->items[i].registers);
    array_free(threads);
}

/* The descriptor's layout is private and changes. It is known by its robust list, and by the start,
 * size and guard of a stack that ends just here. */
bool thread_stack_ending_at(const struct remote *remote, uintptr_t end, struct thread_stack *stack)
{
    uintptr_t words[PAGE_WORDS];
    if (!remote_read(remote, end - PAGE_BYTES, words, sizeof words))
        return false;
    size_t list = WORDS_BACK_TO_ID;
    while (list < PAGE_WORDS - 1 &&
           (words[list] != FUTEX_OFFSET || !words[list - 1] || !words[list - 2]))
        list++;
    for (size_t i = list; i + 2 < PAGE_WORDS; i++) {
        if (words[i] && words[i] % PAGE_BYTES == 0 && words[i] < end &&
            words[i + 1] == end - words[i] && words[i + 2] % PAGE_BYTES == 0) {
            *stack =
                (struct thread_stack){{words[i], end},
                                      end - PAGE_BYTES + list * sizeof *words - BYTES_BACK_TO_START,
                                      words[i + 2] > 0,
                                      (int32_t)words[list - WORDS_BACK_TO_ID] == -1};
            return true;
        }
    }
    return false;
}
