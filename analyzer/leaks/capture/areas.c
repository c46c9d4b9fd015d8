/* Finds the owner of each range of the address space, which decides whether a pointer there keeps a
 * block alive. Later findings override earlier ones. Memory of which nothing is known counts as the
 * program's, so a mistake can hide a leak, but not invent one. */
#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/leaks/capture/chunks.h"
#include "analyzer/leaks/capture/threads.h"
#include "analyzer/proc/process.h"
#include "common/pagemap.h"

enum { MOST_LISTS = 1 << 16, PAGE_BYTES = 4096, HEAP_HEADER_LIMIT = 128 };

struct area_builder {
    struct capture *capture;
    ARRAY(struct area) layers;
    uint32_t anonymous, stale; /* Root sets. */
};

static void assign(struct area_builder *builder, struct address_range range, enum area_use use,
                   uint32_t root_set)
{
    const uintptr_t mask = ~(sizeof(uintptr_t) - 1);
    if (range.start < range.end)
        array_push(
            &builder->layers,
            (struct area){{range.start & mask, (range.end + ~mask) & mask}, NULL, use, root_set});
}

static uint32_t add_root_set(struct area_builder *builder, enum root_set_kind kind,
                             const char *name)
{
    return graph_add_root_set(builder->capture->graph, (struct root_set){.kind = kind}, name);
}

static bool is_private_and_anonymous(const struct mapping *mapping)
{
    return !mapping->inode && !mapping->is_shared && mapping->is_writable && mapping->has_pages;
}

static void assign_mappings(struct area_builder *builder)
{
    const struct mappings *mappings = &builder->capture->mappings;
    for (size_t i = 0; i < mappings->list.count; i++) {
        const struct mapping *mapping = &mappings->list.items[i];
        if (strcmp(mapping->name, "[heap]") == 0)
            assign(builder, mapping->range, AREA_ARENA, NO_ID);
        else if (strcmp(mapping->name, "[stack]") == 0)
            assign(builder, mapping->range, AREA_STACK,
                   add_root_set(builder, ROOT_SET_STACK, "the main thread's stack"));
        else if (mapping->is_device || (mapping->is_shared && !mapping->is_writable))
            assign(builder, mapping->range, AREA_OTHER, NO_ID);
        else
            assign(builder, mapping->range, AREA_OTHER,
                   mapping->name[0] && !loaded_file_at(mappings, mapping->range.start)
                       ? add_root_set(builder, ROOT_SET_MAPPING, mapping->name)
                       : builder->anonymous);
    }
}

static void assign_set(struct area_builder *builder, uintptr_t address, enum area_use use,
                       uint32_t root_set)
{
    enum { MOST_RANGES = 1 << 24 };
    struct range_set set = {0};
    remote_read(&builder->capture->remote, address, &set, sizeof set);
    size_t count = set.count < MOST_RANGES ? set.count : 0;
    struct address_range *ranges = xcalloc(count, sizeof *ranges);
    remote_read(&builder->capture->remote, (uintptr_t)set.ranges, ranges, count * sizeof *ranges);
    for (size_t i = 0; i < count; i++)
        assign(builder, ranges[i], use, root_set);
    free(ranges);
}

/* The first multiple of a heap's size, from `at` on, whose page may have been written. To read any
 * other would take time, and make page tables in the target. */
static uintptr_t next_possible_heap(const struct capture *capture, uintptr_t at, uintptr_t end)
{
    const uint64_t size = capture->arena_size;
    while ((at = (at + size - 1) & -size) < end) {
        uintptr_t written = pagemap_first_page(capture->pagemap, (struct address_range){at, end});
        if (written == at)
            break;
        at = written;
    }
    return at;
}

static void assign_heaps_of_threads(struct area_builder *builder, const struct mapping *mapping,
                                    struct id_map *outgrown)
{
    struct capture *capture = builder->capture;
    uint64_t size = capture->arena_size;
    for (uintptr_t at = mapping->range.start;
         (at = next_possible_heap(capture, at, mapping->range.end)) < mapping->range.end;
         at += size) {
        struct heap_header heap;
        remote_read(&capture->remote, at, &heap, sizeof heap);
        if (!heap.arena || heap.arena % size >= HEAP_HEADER_LIMIT || heap.previous % size ||
            (!heap.previous && heap.arena - at >= HEAP_HEADER_LIMIT) || !heap.size ||
            (heap.size | heap.writable_size) % PAGE_BYTES || heap.size > heap.writable_size ||
            heap.writable_size > size)
            continue;
        assign(builder, (struct address_range){at, at + size}, AREA_ARENA, NO_ID);
        array_push(&capture->top_heaps, (struct address_range){at, at + heap.writable_size});
        id_map_intern(outgrown, heap.previous, 0);
    }
}

static void assign_arenas(struct area_builder *builder)
{
    struct capture *capture = builder->capture;
    struct id_map outgrown = {0};
    assign_set(builder, capture->layout.allocators_mappings, AREA_ARENA, NO_ID);
    assign_set(builder, capture->layout.programs_break, AREA_OTHER,
               add_root_set(builder, ROOT_SET_MAPPING, "memory from sbrk"));
    for (size_t i = 0; capture->arena_size && i < capture->mappings.list.count; i++)
        if (is_private_and_anonymous(&capture->mappings.list.items[i]))
            assign_heaps_of_threads(builder, &capture->mappings.list.items[i], &outgrown);
    size_t kept = 0;
    for (size_t i = 0; i < capture->top_heaps.count; i++)
        if (id_map_get(&outgrown, capture->top_heaps.items[i].start) == NO_ID)
            capture->top_heaps.items[kept++] = capture->top_heaps.items[i];
    capture->top_heaps.count = kept;
    id_map_free(&outgrown);
}

static void assign_own_memory(struct area_builder *builder)
{
    const struct capture *capture = builder->capture;
    struct range_list list = {
        .older = (void *)remote_word(&capture->remote, capture->layout.own_memory)};
    for (int count = 0; list.older && count < MOST_LISTS; count++) {
        remote_read(&capture->remote, (uintptr_t)list.older, &list, sizeof list);
        for (size_t i = 0; i < list.count && i < RANGES_PER_LIST; i++)
            assign(builder, list.ranges[i], AREA_OWN, NO_ID);
    }
}

static void assign_modules(struct area_builder *builder)
{
    const struct capture *capture = builder->capture;
    for (size_t i = 0; i < capture->mappings.files.count; i++) {
        const struct loaded_file *file = &capture->mappings.files.items[i];
        struct root_set root_set = {ROOT_SET_MODULE, .bias = file->bias};
        struct stat status;
        if (range_holds(capture->layout.own_library, file->range.start))
            continue;
        if (stat(file->first->name, &status) == 0) {
            root_set.size_bytes = status.st_size;
            root_set.mtime_ns =
                status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec;
        }
        assign(builder, file->range, AREA_OTHER,
               is_allocators_library(file->first->name)
                   ? builder->stale
                   : graph_add_root_set(capture->graph, root_set, file->first->name));
    }
    /* The loader's lists run through what it allocated for massline. */
    assign(builder, capture->layout.bootstrap_arena, AREA_OWN,
           add_root_set(builder, ROOT_SET_MAPPING, "the loader's records"));
}

static void assign_environment(struct area_builder *builder)
{
    const struct capture *capture = builder->capture;
    uintptr_t start = remote_word(&capture->remote, capture->layout.environment), end = start;
    for (size_t i = 0; i < builder->layers.count && end == start; i++)
        if (builder->layers.items[i].use == AREA_OWN &&
            range_holds(builder->layers.items[i].range, start))
            while (remote_word(&capture->remote, end))
                end += sizeof end;
    assign(builder, (struct address_range){start, end}, AREA_OWN,
           add_root_set(builder, ROOT_SET_MAPPING, "the environment"));
}

static uint32_t add_threads_root_set(struct area_builder *builder, enum root_set_kind kind,
                                     pid_t thread)
{
    const char *what = kind == ROOT_SET_STACK ? "stack" : "thread-local data";
    char *name = proc_text(thread, "comm");
    name[strcspn(name, "\n")] = '\0';
    char *words = thread == builder->capture->remote.pid
                      ? xasprintf("the main thread's %s", what)
                      : xasprintf("%s of thread %d (%s)", what, (int)thread, name);
    uint32_t root_set = add_root_set(builder, kind, words);
    free(words);
    free(name);
    return root_set;
}

/* A thread that runs on a fiber's or a handler's stack may be using all of its own. */
static void assign_stack(struct area_builder *builder, struct address_range stack,
                         const struct living_thread *thread)
{
    assign(builder, stack, AREA_STACK, add_threads_root_set(builder, ROOT_SET_STACK, thread->id));
    if (range_holds(stack, thread->lowest_in_use))
        assign(builder,
               (struct address_range){stack.start, thread->lowest_in_use & -sizeof(uintptr_t)},
               AREA_STACK, NO_ID);
}

/* A thread that has ended keeps its result until it is joined. One that a fork left behind never
 * ended, so it keeps all that it held. */
static void assign_stack_without_thread(struct area_builder *builder,
                                        const struct thread_stack *stack)
{
    bool is_left_by_fork = stack->state == STACK_LEFT_BY_FORK;
    uint32_t root_set =
        stack->state == STACK_RELEASED
            ? builder->stale
            : add_root_set(builder, ROOT_SET_STACK,
                           is_left_by_fork ? "a thread that the fork left behind"
                                           : "a thread that has ended, and was not joined");
    assign(builder, stack->range, AREA_STACK, is_left_by_fork ? root_set : NO_ID);
    assign(builder, (struct address_range){stack->descriptor, stack->range.end}, AREA_STACK,
           root_set);
}

static void assign_threads_stack(struct area_builder *builder, const struct thread_stack *stack)
{
    const struct capture *capture = builder->capture;
    for (size_t i = 0; i < capture->threads.count; i++) {
        if (range_holds(stack->range, capture->threads.items[i].thread_pointer - 1)) {
            assign_stack(builder, stack->range, &capture->threads.items[i]);
            return;
        }
    }
    if (stack->state != STACK_OF_PROGRAM)
        assign_stack_without_thread(builder, stack);
}

static void assign_threads(struct area_builder *builder)
{
    const struct capture *capture = builder->capture;
    stack_list stacks = thread_stacks(capture);
    for (size_t i = 0; i < stacks.count; i++) {
        /* A stack that the program took from malloc stays a block. */
        const struct thread_stack *stack = &stacks.items[i];
        if (stack->state != STACK_OF_PROGRAM || stack->range.start % PAGE_BYTES == 0)
            assign_threads_stack(builder, stack);
    }
    array_free(&stacks);
    for (size_t i = 0; i < capture->mappings.list.count; i++) {
        const struct mapping *mapping = &capture->mappings.list.items[i];
        for (size_t t = 0; strcmp(mapping->name, "[stack]") == 0 && t < capture->threads.count; t++)
            if (capture->threads.items[t].id == capture->remote.pid)
                assign_stack(builder, mapping->range, &capture->threads.items[t]);
    }
#ifdef __x86_64__
    uint64_t thread_local_bytes = 0;
    for (size_t i = 0; i < capture->mappings.files.count; i++)
        thread_local_bytes += capture->mappings.files.items[i].thread_local_bytes;
    for (size_t i = 0; i < capture->threads.count; i++) {
        const struct living_thread *thread = &capture->threads.items[i];
        uintptr_t start = thread->thread_pointer - thread_local_bytes;
        const struct mapping *mapping = mapping_at(&capture->mappings, thread->thread_pointer);
        if (mapping)
            assign(
                builder,
                (struct address_range){start > mapping->range.start ? start : mapping->range.start,
                                       thread->thread_pointer + capture->layout.descriptors.size},
                AREA_STACK, add_threads_root_set(builder, ROOT_SET_THREAD_LOCAL, thread->id));
    }
#endif
}

static int compare_addresses(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void flatten(struct area_builder *builder)
{
    struct capture *capture = builder->capture;
    size_t count = 2 * builder->layers.count;
    uintptr_t *edges = xcalloc(count + 1, sizeof *edges);
    for (size_t i = 0; i < count; i++)
        edges[i] = i % 2 ? builder->layers.items[i / 2].range.end
                         : builder->layers.items[i / 2].range.start;
    qsort(edges, count, sizeof *edges, compare_addresses);
    for (size_t i = 1; i < count; i++) {
        const struct mapping *mapping = mapping_at(&capture->mappings, edges[i - 1]);
        if (edges[i] != edges[i - 1])
            array_push(&capture->areas,
                       (struct area){{edges[i - 1], edges[i]}, mapping, AREA_OTHER, NO_ID});
    }
    for (size_t i = 0; i < builder->layers.count; i++) {
        const struct area *layer = &builder->layers.items[i],
                          *end = capture->areas.items + capture->areas.count;
        for (struct area *area = bsearch(&layer->range.start, capture->areas.items,
                                         capture->areas.count, sizeof *area, compare_addresses);
             area < end && area->range.start < layer->range.end; area++) {
            area->use = layer->use;
            area->root_set = layer->root_set;
        }
    }
    free(edges);
}

void capture_areas(struct capture *capture)
{
    struct area_builder builder = {.capture = capture};
    builder.anonymous = add_root_set(&builder, ROOT_SET_MAPPING, "the program's own mappings");
    builder.stale =
        add_root_set(&builder, ROOT_SET_STALE, "the allocator's and the loader's records");
    assign_mappings(&builder);
    assign_arenas(&builder);
    assign_threads(&builder);
    assign_own_memory(&builder);
    assign_modules(&builder);
    assign_environment(&builder);
    flatten(&builder);
    array_free(&builder.layers);
}
