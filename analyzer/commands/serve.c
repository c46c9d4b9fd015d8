/* massline serve: the profiles of running programs, over HTTP. */
#include "analyzer/serve/serve.h"
#include "analyzer/commands/command.h"
#include "analyzer/recording/live.h"
#include "analyzer/serve/http.h"

#define FIELD(name) offsetof(struct serve_options, name)

static const struct option_spec specs[] = {
    {"listen", 0, OPTION_TEXT, FIELD(listen), "HOST:PORT",
     "where to listen; port 0 is any that is free [127.0.0.1:6060]", 0, 0},
    {"allow-host", 0, OPTION_LIST, FIELD(allowed_hosts), "NAME",
     "also answer requests that call the server by this name; repeatable", 0, 0},
    {"top", 0, OPTION_INTEGER, FIELD(selectors.top), "N",
     "how many of the largest functions /metrics names [20]", 1, 1000},
    {"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
     "also look for debug files here; repeatable", 0, 0},
    {0},
};

static int run_serve(const struct invocation *invocation)
{
    const struct serve_options *options = invocation->options;
    struct error error;
    size_t count = (size_t)invocation->operand_count;
    pid_t *pids = xcalloc(count, sizeof *pids);
    bool is_usable =
        http_check_address(options->listen, &error) && selectors_check(&options->selectors, &error);
    for (size_t i = 0; is_usable && i < count; i++)
        is_usable = live_parse_pid(invocation->operands[i], &pids[i], &error);
    int status = !is_usable                                ? STATUS_USAGE
                 : serve_run(options, pids, count, &error) ? STATUS_OK
                                                           : STATUS_FAILED;
    if (status != STATUS_OK)
        error_print(&error);
    free(pids);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "serve running programs' profiles to pprof, Prometheus and a browser",
    .example = "massline serve 4242 &\ngo tool pprof http://127.0.0.1:6060/debug/pprof/heap",
    .operands = "[PID...]",
    .max_operands = -1,
    .groups =
        (const struct option_group[]){{specs, 0}, {blame_option_specs, FIELD(selectors)}, {0}},
    .defaults =
        &(const struct serve_options){.listen = "127.0.0.1:6060", .selectors = SELECTORS_DEFAULTS},
    .options_size = sizeof(struct serve_options),
    .run = run_serve,
};
