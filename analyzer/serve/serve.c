#include "analyzer/serve/serve.h"

#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/exports/pprof.h"
#include "analyzer/html/page.h"
#include "analyzer/launch/finish.h"
#include "analyzer/recording/live.h"
#include "analyzer/recording/observe.h"
#include "analyzer/serve/http.h"
#include "analyzer/serve/metrics.h"
#include "analyzer/serve/targets.h"

enum { USUAL_FUNCTIONS = 20 };

struct service {
    const struct serve_options *options;
    struct targets targets;
};

/* A request, and the processes that it is about. */
struct query {
    struct service *service;
    struct http_request *request;
    struct recording **recordings;
    size_t count;
    struct error error;
};

typedef void blame_visitor(const struct blame *blame, void *context);

/* Only one profile is in memory at a time. A process that cannot be read is left out, so that it
 * does not hide the others; false if that leaves none. */
static bool visit_profiles(struct query *query, blame_visitor *visit, void *context)
{
    bool is_any_read = query->count == 0;
    for (size_t i = 0; i < query->count; i++) {
        struct profile *profile =
            targets_read(&query->service->targets, query->recordings[i], &query->error);
        if (!profile)
            continue;
        struct blame *blame = blame_new(profile, &query->service->options->selectors);
        visit(blame, context);
        blame_free(blame);
        profile_free(profile);
        is_any_read = true;
    }
    return is_any_read;
}

static void add_to_pprof(const struct blame *blame, void *pprof)
{
    pprof_add(pprof, blame, true);
}

static bool answer_pprof(struct query *query, const struct weights *chosen)
{
    struct pprof *pprof = pprof_new(chosen);
    bool is_read = visit_profiles(query, add_to_pprof, pprof);
    pprof_finish(pprof, true, query->request->body);
    query->request->content_type = "application/octet-stream";
    return is_read;
}

static bool answer_heap(struct query *query)
{
    return answer_pprof(query, NULL);
}

/* As in Go, this differs from the heap's only in its default type. */
static bool answer_allocs(struct query *query)
{
    return answer_pprof(query,
                        &(struct weights){.metric = METRIC_ALLOCATED, .snapshot = NOT_GIVEN});
}

static void add_to_metrics(const struct blame *blame, void *metrics)
{
    metrics_add(metrics, blame);
}

static bool answer_metrics(struct query *query)
{
    struct metrics *metrics = metrics_new();
    bool is_read = visit_profiles(query, add_to_metrics, metrics);
    metrics_finish(metrics, selectors_limit(&query->service->options->selectors, USUAL_FUNCTIONS),
                   query->request->body);
    query->request->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return is_read;
}

static void write_page(const struct blame *blame, void *stream)
{
    page_write(
        &(struct page_request){.blames[SIDE_NEW] = blame, .paths[SIDE_NEW] = "massline serve"},
        stream);
}

static void write_as_html(const char *text, FILE *stream)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text) || (unsigned char)*text < ' ')
            fprintf(stream, "&#%d;", *text);
        else
            fputc(*text, stream);
    }
}

static void write_list(const struct query *query, FILE *stream)
{
    fprintf(
        stream,
        "<!doctype html><meta charset=utf-8><meta name=color-scheme content='light dark'>"
        "<title>massline serve</title>"
        "<style>body{font:15px system-ui;margin:2em}th,td{padding:.2em 1em;text-align:right}"
        ":is(th,td):last-child{text-align:left}</style>"
        "<h1>%zu processes are being profiled</h1>"
        "<p><a href=metrics>/metrics</a> &middot; <a href=debug/pprof/heap>/debug/pprof/heap</a>"
        " &middot; <a href=debug/pprof/allocs>/debug/pprof/allocs</a>"
        "<table><tr><th>PID<th>RSS<th>Program\n",
        query->count);
    for (size_t i = 0; i < query->count; i++) {
        struct recording *recording = query->recordings[i];
        const struct rec_gauges *gauges = &recording->header->latest;
        const char *program = recording->command.items[0];
        recording_observe(recording, RESIDENCY_WATCHING);
        fprintf(stream, "<tr><td><a href='?pid=%d'>%d</a><td>%s<td>", (int)recording->pid,
                (int)recording->pid,
                text_bytes((int64_t)(gauges->rss_anonymous + gauges->rss_file)).text);
        write_as_html(program ? program : "", stream);
        fputc('\n', stream);
    }
    fputs("</table>\n", stream);
}

static bool answer_page(struct query *query)
{
    query->request->content_type = "text/html; charset=utf-8";
    if (query->count == 1)
        return visit_profiles(query, write_page, query->request->body);
    write_list(query, query->request->body);
    return true;
}

static const struct route {
    const char *path;
    bool (*answer)(struct query *query);
} routes[] = {{"/", answer_page},
              {"/metrics", answer_metrics},
              {"/debug/pprof/heap", answer_heap},
              {"/debug/pprof/allocs", answer_allocs},
              {0}};

/* Drops what has been written of the answer. */
static enum http_status fail(struct http_request *request, enum http_status status,
                             const char *cause)
{
    rewind(request->body);
    request->content_type = HTTP_PLAIN_TEXT;
    fprintf(request->body, "%s\n", cause);
    return status;
}

static bool narrow_to_process(struct query *query, pid_t pid)
{
    while (query->count > 0 && query->recordings[0]->pid != pid) {
        query->recordings++;
        query->count--;
    }
    query->count = query->count > 0;
    return query->count > 0;
}

static enum http_status answer(struct http_request *request, void *context)
{
    struct service *service = context;
    const struct route *route = routes;
    while (route->path && strcmp(route->path, request->path) != 0)
        route++;
    if (!route->path)
        return fail(request, HTTP_NOT_FOUND,
                    "the paths are /, /metrics, /debug/pprof/heap and /debug/pprof/allocs");
    if (http_parameter(request, "seconds"))
        return fail(request, HTTP_BAD_REQUEST,
                    "profiles are cumulative; for a difference, give two to pprof's -diff_base");
    targets_refresh(&service->targets);
    struct query query = {service, request, service->targets.recordings.items,
                          .count = service->targets.recordings.count};
    const char *chosen = http_parameter(request, "pid");
    pid_t pid;
    if (chosen && !live_parse_pid(chosen, &pid, &query.error))
        return fail(request, HTTP_BAD_REQUEST, "pid takes a process id");
    if (chosen && !narrow_to_process(&query, pid))
        return fail(request, HTTP_NOT_FOUND, "that process is not being served");
    return route->answer(&query) ? HTTP_OK : fail(request, HTTP_SERVER_ERROR, query.error.message);
}

/* A daemon's workers must be found before their parent leaves, after which nothing ties them to it.
 */
static bool tick(void *context)
{
    struct targets *targets = &((struct service *)context)->targets;
    if (!targets->are_named) {
        targets_prune(targets);
        return true;
    }
    targets_refresh(targets);
    if (targets->roots.count > 0 || targets->recordings.count > 0)
        return true;
    notice("the processes that were being served have ended");
    return false;
}

bool serve_run(const struct serve_options *options, const pid_t *pids, size_t pid_count,
               struct error *error)
{
    struct service service = {options,
                              .targets.names = {.debug_dirs = options->debug_dirs.items,
                                                .debug_dir_count = options->debug_dirs.count}};
    finishing_prepare_process();
    bool is_well = true;
    for (size_t i = 0; is_well && i < pid_count; i++)
        is_well = targets_name(&service.targets, pids[i], error);
    if (is_well && pid_count > 0)
        targets_refresh(&service.targets);
    is_well = is_well && http_serve(&(struct http_setup){options->listen, &options->allowed_hosts,
                                                         answer, tick, &service},
                                    error);
    targets_free(&service.targets);
    return is_well;
}
