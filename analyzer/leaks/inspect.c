#include "analyzer/leaks/inspect.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/leaks/graph.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/model/profile.h"
#include "analyzer/recording/recording.h"
#include "analyzer/tracing/tracer.h"
#include "common/elf_inspect.h"

static void add_default_rule(suppression_list *rules, struct profile *profile, const char *text)
{
    char *line = xstrdup(text + strspn(text, " \t\r"));
    for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    if (*line && *line != '#' && !suppressions_add_line(rules, line, line))
        profile_warn(
            profile, "suppressions_unread", 1,
            "a line of __lsan_default_suppressions is not leak:PATTERN, and is passed over");
    free(line);
}

static void apply_rules(struct profile *profile, const struct recording *recording)
{
    suppression_list rules = {0};
    if (recording->header->leak_check_is_off)
        suppressions_add_line(&rules, "__lsan_is_turned_off", "leak:*");
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_PLACES && (record = chunk_take_record(recording, &chunk));) {
            const char *text = ((const struct rec_text *)record)->text;
            if (record->kind == REC_LEAK_RULE)
                add_default_rule(&rules, profile, text);
            else if (record->kind == REC_REGION && strcmp(text, REC_REGION_UNCHECKED) == 0)
                suppressions_add_line(&rules, text, "leak:^" REC_REGION_UNCHECKED "$");
        }
    }
    profile_suppress(profile, &rules);
    suppressions_free(&rules);
}

/* A client request is a row of rotations that add up to nothing, so it cannot be seen to run. The
 * instructions just before it store the request's number. */
enum { MALLOCLIKE_BLOCK = 0x1301, MEMPOOL_ALLOC = 0x1305, REQUEST_SETUP_BYTES = 160 };

#if defined(__x86_64__)
static const char request_mark[] =
    "\x48\xC1\xC7\x03\x48\xC1\xC7\x0D\x48\xC1\xC7\x3D\x48\xC1\xC7\x33";

static bool holds_number(uint32_t word, uint32_t number)
{
    return word == number;
}
#else
static const char request_mark[] =
    "\x8C\x0D\xCC\x93\x8C\x35\xCC\x93\x8C\xCD\xCC\x93\x8C\xF5\xCC\x93";

/* A movz into any register, of either width. */
static bool holds_number(uint32_t word, uint32_t number)
{
    return (word & 0x7FFFFFE0) == (0x52800000 | number << 5);
}
#endif

static bool has_pool_request(const char *code, size_t size)
{
    for (const char *mark = code;
         (mark = memmem(mark, size - (size_t)(mark - code), request_mark, sizeof request_mark - 1));
         mark++) {
        for (const char *at = mark - code > REQUEST_SETUP_BYTES ? mark - REQUEST_SETUP_BYTES : code;
             at < mark; at++) {
            uint32_t word;
            memcpy(&word, at, sizeof word);
            if (holds_number(word, MALLOCLIKE_BLOCK) || holds_number(word, MEMPOOL_ALLOC))
                return true;
        }
    }
    return false;
}

static bool tells_valgrind_of_pools(const char *path)
{
    struct elf_image image;
    struct stat status;
    if (!elf_image_open(&image, path, &status))
        return false;
    uint64_t size = 0;
    const char *code = elf_image_section(&image, ".text", &size);
    bool tells = code && has_pool_request(code, size);
    elf_image_close(&image);
    return tells;
}

/* Applies the rules that the program gave through LeakSanitizer's interface, and warns if it tells
 * Valgrind of pools. */
static void profile_apply_annotations(struct profile *profile, const struct recording *recording)
{
    if (!profile->inspection)
        return;
    apply_rules(profile, recording);
    if (recording->is_foreign || profile->pools.count > 0)
        return;
    for (size_t i = 0; i < profile->modules.count; i++) {
        if (!tells_valgrind_of_pools(profile->modules.items[i].path))
            continue;
        profile_warn(profile, "valgrind_pools_unseen", 1,
                     "%s tells Valgrind of its pools by client requests, which massline does not "
                     "see, so no piece of them is found lost; call massline_pool_alloc and "
                     "massline_pool_free (massline.h) beside them",
                     profile->modules.items[i].path);
        return;
    }
}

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
