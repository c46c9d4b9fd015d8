#include "analyzer/leaks/inspect.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/leaks/graph.h"
#include "analyzer/leaks/program_wishes.h"
#include "analyzer/tracing/tracer.h"

static bool save(const struct graph *graph, const char *path, struct error *error)
{
    struct output output;
    if (!output_open_private(&output, path, error))
        return false;
    graph_save(graph, output.stream);
    return output_close(&output, error);
}

bool inspect_at_exit(struct recording *recording, struct error *error)
{
    struct graph graph;
    progress_begin();
    graph_capture(&graph, recording, CAPTURE_AT_EXIT);
    progress_end();
    char *path = recording_heap_path(recording);
    bool is_saved = save(&graph, path, error);
    graph_free(&graph);
    if (!is_saved) {
        snprintf(graph.facts.problem, sizeof graph.facts.problem, "%.500s", error->message);
        is_saved = save(&graph, path, error);
    }
    free(path);
    return is_saved;
}

static const char *why_none_was_left(const struct recording *recording)
{
    const struct rec_header *header = recording->header;
    if (header->exec != REC_NO_EXEC)
        return "the process went on to run another program";
    struct rec_ending ending = rec_ending(header);
    if (ending.how == REC_SIGNALLED)
        return "the program was killed by a signal; 'massline snapshot --leak-check=yes PID' "
               "inspects one that still runs";
    if (header->exit.how == REC_RUNNING)
        return "the program was killed, or ended in a way that massline cannot see";
    return "the program could not run the massline command as it ended: it was in a sandbox or "
           "inside the allocator, or had changed its user or root; try 'massline snapshot "
           "--leak-check=yes PID' while it runs";
}

static bool capture_in_child(struct graph *graph, struct recording *recording)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t child = tracer_start();
    close(ends[child != 0]);
    FILE *stream = fdopen(ends[child == 0], child == 0 ? "w" : "r");
    if (child == 0) {
        graph_capture(graph, recording, CAPTURE_WHILE_IT_RUNS);
        progress_end();
        graph_save(graph, stream);
        graph_free(graph);
        tracer_exit(fclose(stream) != 0, true);
    }
    bool is_loaded = graph_load(graph, stream);
    fclose(stream);
    if (child > 0)
        tracer_wait(child);
    return is_loaded;
}

static bool load_from_exit(struct graph *graph, const struct recording *recording)
{
    char *path = recording_heap_path(recording);
    /* In a shared folder, another user may have put a link or a pipe at this name. */
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    FILE *stream = file < 0 ? NULL : fdopen(file, "r");
    bool is_loaded = stream && graph_load(graph, stream);
    if (stream)
        fclose(stream);
    free(path);
    return is_loaded;
}

static const char *obtain(struct graph *graph, struct recording *recording,
                          enum inspection_source source)
{
    bool has_graph = true;
    if (source == INSPECT_WHILE_IT_WAITS)
        graph_capture(graph, recording, CAPTURE_AT_EXIT);
    else
        has_graph = source == INSPECT_NOW ? capture_in_child(graph, recording)
                                          : load_from_exit(graph, recording);
    if (has_graph)
        return graph->facts.problem[0] ? graph->facts.problem : NULL;
    graph_free(graph);
    graph->facts.cut = -1;
    if (source == INSPECT_NOW)
        return "the process that reads the heap failed";
    return capture_obstacle(recording) ? capture_obstacle(recording) : why_none_was_left(recording);
}

struct profile *read_and_inspect(struct recording *recording, enum inspection_source source,
                                 struct symbolizer *symbolizer, struct error *error)
{
    struct graph graph = {0};
    progress_begin();
    const char *problem = obtain(&graph, recording, source);
    struct profile *profile =
        recording_read_inspected(recording, (int)graph.facts.cut, graph.origins.items,
                                 graph.origins.count, symbolizer, error);
    for (size_t i = 0; !problem && i < graph.origins.count; i++)
        if (graph.origins.items[i].site == NO_ID)
            problem = "the table of blocks does not fit the recording";
    if (profile && problem)
        profile_warn(profile, NO_LEAK_VERDICT, 1, "there is no verdict on leaks: %s", problem);
    else if (profile && !graph_classify(&graph, profile, symbolizer))
        profile_warn(profile, NO_LEAK_VERDICT, 1,
                     "there is no verdict on leaks: some blocks seem lost, but %s",
                     graph.facts.gap);
    if (profile)
        profile_apply_annotations(profile, recording);
    progress_end();
    graph_free(&graph);
    return profile;
}
