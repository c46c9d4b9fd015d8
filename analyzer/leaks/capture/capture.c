/* Stops the process, runs the steps of capturing.h, and lets it go. */
#include "analyzer/leaks/graph.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "analyzer/leaks/capture/contents.h"
#include "analyzer/leaks/capture/edges.h"
#include "analyzer/proc/process.h"
#include "analyzer/tracing/tracer.h"
#include "common/epochs.h"
#include "common/system_call.h"

const char *capture_obstacle(const struct recording *recording)
{
    const struct run_options *options = &recording->plan->options;
    const struct rec_header *header = recording->header;
    if (options->sample_bytes)
        return "the run was sampled, so most blocks are unknown";
    if (options->pages_as_heap)
        return "--pages-as-heap=yes records no blocks";
    if (header->attached_rss || options->start_paused || header->counts[REC_PAUSES])
        return "recording began late or was paused, and the blocks that it missed may hold the "
               "only pointers to others";
    if (header->stop != REC_NOT_STOPPED || header->bypassed_by[0] || header->unpatched[0])
        return "the profile is incomplete";
    if (header->counts[REC_UNKNOWN_FREES] || header->counts[REC_STALE_BLOCKS] ||
        header->counts[REC_SKIPPED_CALLS])
        return "some calls to the allocator went unseen";
    return NULL;
}

/* Between the allocator and the table, a block is in neither state. A thread with no state of its
 * own has a stand-in that points at itself, and a hook that a handler jumped out of lies below the
 * stack. */
static bool is_inside_hook(const struct capture *capture, const struct tracee *tracee,
                           uintptr_t state)
{
    uintptr_t frame =
        state ? remote_word(&capture->remote, state + (uintptr_t)capture->layout.busy_offset) : 0;
    return frame && frame != state &&
           (frame >= tracee->registers.stack_pointer ||
            range_holds(capture->layout.own_library, tracee->registers.program_counter));
}

static void set_gate(const struct capture *capture, uint64_t until_ns)
{
    remote_write(&capture->remote, capture->layout.gate_until_ns, &until_ns, sizeof until_ns);
}

/* A busy thread is nearly always inside a hook. So it is sent to the gate, where it rests before it
 * enters the next one. */
static bool must_leave_hook(const struct tracee *tracee, void *context)
{
    const struct capture *capture = context;
    const uint64_t no_generation = UINT64_MAX;
    uintptr_t state = remote_word(&capture->remote, tracee->registers.thread_pointer +
                                                        (uintptr_t)capture->layout.state_offset);
    if (!is_inside_hook(capture, tracee, state))
        return false;
    set_gate(capture, monotonic_ns() + LONGEST_GATE_NS);
    remote_write(&capture->remote, state + (uintptr_t)capture->layout.generation_offset,
                 &no_generation, sizeof no_generation);
    return true;
}

static bool read_layout(struct capture *capture, const struct rec_header *header,
                        struct error *error)
{
    remote_read(&capture->remote, header->layout, &capture->layout, sizeof capture->layout);
    return capture->layout.start_ns == header->start_ns ||
           error_set(
               error,
               "the memory of process %d cannot be read, or is no longer that of this recording",
               (int)capture->remote.pid);
}

static bool read_stopped(struct capture *capture, struct recording *recording,
                         enum capture_moment moment, struct error *error)
{
    struct rec_header *header = recording->header;
    if (moment == CAPTURE_WHILE_IT_RUNS && recording->is_writable)
        capture->graph->facts.cut = epoch_cut(header, monotonic_ns() - header->start_ns);
    capture->mappings = mappings_read(&capture->remote, MAPPINGS_AND_PAGES);
    if (capture->mappings.list.count == 0)
        return error_set(error, "the process's smaps cannot be read");
    char *path = proc_path(capture->remote.pid, "pagemap");
    capture->pagemap = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    capture_threads(capture);
    capture_areas(capture);
    capture_excused(capture);
    capture_live_blocks(capture);
    capture_scan(capture);
    capture_arena_tops(capture);
    /* What was read of a process that has been killed meanwhile is zeros, and all would seem lost.
     */
    if (!read_layout(capture, header, error))
        return false;
    return !capture->has_missed_pages || error_set(error, "the process's pagemap cannot be read");
}

static bool stop_and_read(struct capture *capture, struct recording *recording,
                          enum capture_moment moment, struct error *error)
{
    const char *obstacle = capture_obstacle(recording);
    if (obstacle)
        return error_set(error, "%s", obstacle);
    if (!remote_open(&capture->remote, recording->pid, error) ||
        !read_layout(capture, recording->header, error))
        return false;
    capture->halt = (struct halt){capture->remote.pid,
                                  moment == CAPTURE_AT_EXIT ? capture->layout.ending.tid : 0,
                                  capture->layout.libc,
                                  must_leave_hook,
                                  capture,
                                  .unsuitable = "inside the allocator",
                                  .takes_stand_ins = true};
    uint64_t start_ns = monotonic_ns();
    bool is_halted = halt_begin(&capture->halt, error);
    set_gate(capture, 0);
    tracer_may_die();
    bool is_read = is_halted && read_stopped(capture, recording, moment, error);
    halt_end(&capture->halt);
    capture->graph->facts.pause_ns = (int64_t)(monotonic_ns() - start_ns);
    return is_read;
}

void graph_capture(struct graph *graph, struct recording *recording, enum capture_moment moment)
{
    *graph = (struct graph){.facts.cut = -1};
    struct error error;
    struct capture capture = {graph,
                              recording->allocator,
                              recording->header->arena_size,
                              recording->plan->options.inspect,
                              .remote.memory = -1,
                              .pagemap = -1};
    if (stop_and_read(&capture, recording, moment, &error)) {
        edges_finish(capture.edges);
        contents_finish(capture.contents);
        graph_sort_inner_starts(graph);
        capture_divide_resident(&capture);
    } else {
        graph_free(graph);
        snprintf(graph->facts.problem, sizeof graph->facts.problem, "%.300s%s%s", error.message,
                 error.hint ? "; " : "", error.hint ? error.hint : "");
    }
    remote_close(&capture.remote);
    if (capture.pagemap >= 0)
        close(capture.pagemap);
    mappings_free(&capture.mappings);
    edges_free(capture.edges);
    contents_free(capture.contents);
    for (size_t i = 0; i < capture.threads.count; i++)
        array_free(&capture.threads.items[i].registers);
    array_free(&capture.threads);
    array_free(&capture.chunk_ends);
    array_free(&capture.granted_sizes);
    array_free(&capture.pieces);
    array_free(&capture.areas);
    array_free(&capture.top_heaps);
    array_free(&capture.addresses);
    array_free(&capture.ignored);
    array_free(&capture.excused);
    array_free(&capture.resident);
}

enum { WINDOW_BYTES = 32 << 10 };

const void *window_at(struct window *window, uintptr_t address, size_t size)
{
    if (!range_holds(window->range, address) || window->range.end - address < size) {
        const struct mapping *mapping = mapping_at(&window->capture->mappings, address);
        if (!mapping || !mapping->is_readable || mapping->is_device ||
            mapping->range.end - address < size)
            return NULL;
        size_t length = mapping->range.end - address < WINDOW_BYTES ? mapping->range.end - address
                                                                    : WINDOW_BYTES;
        window->bytes = window->bytes ? window->bytes : xmalloc(WINDOW_BYTES);
        window->range = (struct address_range){address, address + length};
        remote_read(&window->capture->remote, address, window->bytes, length);
    }
    return window->bytes + (address - window->range.start);
}
