#include "common/run_options.h"

#include <string.h>

#include "common/bounded_text.h"

#define FIELD(member) offsetof(struct run_options, member)

const struct run_options run_options_defaults = {
    .time_unit = RUN_TIME_AUTO,
    .depth = 30,
    .heap_admin = 8,
    .alignment = 16,
    .detailed_freq = 10,
    .max_snapshots = 100,
    .threshold = 1.0,
    .peak_inaccuracy = 1.0,
    .heap = true,
    .log_fd = 2,
    .trace_children = CHILDREN_DEFAULT,
    .demangle = true,
    .read_inline_info = true,
    .unwinder = UNWINDER_FAST,
    .schedule = SNAPSHOT_SCHEDULE_DEFAULTS,
};

const struct option_spec run_massif_specs[] = {
    {"massif-out-file", 0, OPTION_TEXT, FIELD(massif_out_file), "FILE",
     "the Massif file, or none; expands %p, %n, %q{VAR} and %% [massif.out.%p]", 0, 0},
    {"time-unit", 0, OPTION_CHOICE, FIELD(time_unit), "auto|ms|B|i",
     "the time axis; auto is ms, or bytes for a run under 100 ms, and i falls back to B [auto]", 0,
     0},
    {"depth", 0, OPTION_INTEGER, FIELD(depth), "N",
     "frames shown in the Massif file; whole stacks are recorded [30]", 1, 200},
    {"threshold", 0, OPTION_PERCENT, FIELD(threshold), "PERCENT",
     "merge smaller entries in the Massif file's trees [1.0]", 0, 100},
    {"detailed-freq", 0, OPTION_INTEGER, FIELD(detailed_freq), "N",
     "give every Nth snapshot a tree in the Massif file [10]", 1, 1000000},
    {"max-snapshots", 0, OPTION_INTEGER, FIELD(max_snapshots), "N",
     "limit on the snapshots kept [100]", 10, 1000},
    {"peak-inaccuracy", 0, OPTION_PERCENT, FIELD(peak_inaccuracy), "PERCENT",
     "how far a threaded program's peak may fall short; 0 is exact, and slower [1.0]", 0,
     INT32_MAX},
    {"alloc-fn", 0, OPTION_LIST, FIELD(alloc_fns), "NAME",
     "blame this function's callers; a whole name, a bare name or a wildcard; repeatable", 0, 0},
    {"ignore-fn", 0, OPTION_LIST, FIELD(ignore_fns), "NAME",
     "leave out what this function allocates; names as for --alloc-fn; repeatable", 0, 0},
    {"heap", 0, OPTION_YES_NO, FIELD(heap), "yes|no", "count heap blocks [yes]", 0, 0},
    {"heap-admin", 0, OPTION_INTEGER, FIELD(heap_admin), "BYTES",
     "extra bytes counted for each block [8]", 0, 1024},
    {"alignment", 0, OPTION_INTEGER, FIELD(alignment), "BYTES",
     "count the padding to this power of two as extra bytes [16]", 16, 4096},
    {"pages-as-heap", 0, OPTION_YES_NO, FIELD(pages_as_heap), "yes|no",
     "count all mapped pages in place of heap blocks [no]", 0, 0},
    {"stacks", 0, OPTION_YES_NO, FIELD(stacks), "yes|no",
     "also count the stack pages touched so far [no]", 0, 0},
    {0},
};

const struct option_spec run_core_specs[] = {
    {"tool", 0, OPTION_TEXT, FIELD(tool), "massif", "take Valgrind's default for --trace-children",
     0, 0},
    {"quiet", 'q', OPTION_FLAG, FIELD(quiet), NULL, "no closing lines; warnings still show", 0, 0},
    {"verbose", 'v', OPTION_FLAG, FIELD(verbose), NULL, "say more about the run", 0, 0},
    {"log-file", 0, OPTION_TEXT, FIELD(log_file), "FILE",
     "write massline's messages here in place of standard error; expands like --massif-out-file", 0,
     0},
    {"log-fd", 0, OPTION_INTEGER, FIELD(log_fd), "N",
     "write the launcher's messages to this descriptor; -1 drops them [2]", -1, INT32_MAX},
    {"trace-children", 0, OPTION_CHOICE, FIELD(trace_children), "auto|yes|no",
     "auto keeps the ten largest children that add 1 MiB; yes keeps all; no keeps forks, and lets "
     "exec'd programs run clean [auto]",
     0, 0},
    {"trace-children-skip", 0, OPTION_LIST, FIELD(trace_children_skip), "PATTERN,...",
     "do not follow programs whose path matches", 0, 0},
    {"trace-children-skip-by-arg", 0, OPTION_LIST, FIELD(trace_children_skip_by_arg), "PATTERN,...",
     "do not follow programs with an argument that matches", 0, 0},
    {"demangle", 0, OPTION_YES_NO, FIELD(demangle), "yes|no",
     "demangle C++, Rust and Ada names [yes]", 0, 0},
    {"show-below-main", 0, OPTION_YES_NO, FIELD(show_below_main), "yes|no",
     "show the callers of main [no]", 0, 0},
    {"read-inline-info", 0, OPTION_YES_NO, FIELD(read_inline_info), "yes|no",
     "show inlined calls [yes]", 0, 0},
    {"fullpath-after", 0, OPTION_LIST, FIELD(fullpath_after), "TEXT",
     "show the part of source paths after TEXT; all of it if TEXT is empty; repeatable", 0, 0},
    {"extra-debuginfo-path", 0, OPTION_LIST, FIELD(debug_dirs), "DIR", "the same as --debug-dir", 0,
     0},
    {0},
};

const struct option_spec run_own_specs[] = {
    {"json-out-file", 0, OPTION_TEXT, FIELD(json_out_file), "FILE",
     "the JSON profile, or none; expands like --massif-out-file [massline.%p.json]", 0, 0},
    {"recording-dir", 0, OPTION_TEXT, FIELD(recording_dir), "DIR",
     "where the working file lives during the run [a place that the program does not work in]", 0,
     0},
    {"allocator", 0, OPTION_TEXT, FIELD(allocator), "NAME",
     "run the program on jemalloc, tcmalloc, mimalloc, or the library at this path", 0, 0},
    {"sample", 0, OPTION_TEXT, FIELD(sample), "SIZE|yes|no",
     "take a stack only every SIZE bytes, at random, and estimate the rest; yes is 512KiB [no]", 0,
     0},
    LEAK_CHECK_SPEC(FIELD(leak_check)),
    INSPECT_SPEC(FIELD(inspect)),
    SUPPRESSIONS_SPEC(FIELD(suppressions)),
    {"error-exitcode", 0, OPTION_INTEGER, FIELD(error_exitcode), "N",
     "with --leak-check, end with status N if a block is lost, or there is no verdict [0]", 0, 255},
    {"abort-in", 0, OPTION_LIST, FIELD(abort_in), "REGION",
     "abort the program at its first allocation or free inside this region; repeatable", 0, 0},
    {"python", 0, OPTION_YES_NO, FIELD(python), "yes|no",
     "show Python's functions and lines in stacks, and count its small objects [no]", 0, 0},
    {"unwinder", 0, OPTION_CHOICE, FIELD(unwinder), "fast|libunwind|check",
     "how stacks are walked; check runs both and counts differences [fast]", 0, 0},
    {"start-paused", 0, OPTION_FLAG, FIELD(start_paused), NULL,
     "record nothing until the program calls massline_start()", 0, 0},
    {"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
     "also look for debug files here; repeatable", 0, 0},
    {"debuginfod", 0, OPTION_FLAG, FIELD(debuginfod), NULL,
     "fetch missing debug files from the servers in DEBUGINFOD_URLS", 0, 0},
    {0},
};

const struct option_spec snapshot_schedule_specs[] = {
    {"snapshot-every", 0, OPTION_SECONDS, offsetof(struct snapshot_schedule, every_seconds),
     "DURATION", "write a snapshot this often: 0.5s, 5m, 1h", 0, INT32_MAX},
    {"snapshot-at", 0, OPTION_LIST, offsetof(struct snapshot_schedule, thresholds), "SIZE|PERCENT%",
     "write one as resident memory reaches this size, or this part of the cgroup's limit; "
     "repeatable",
     0, 0},
    {"snapshot-keep", 0, OPTION_INTEGER, offsetof(struct snapshot_schedule, keep), "N",
     "keep the newest N of the snapshots taken by time [24]", 1, INT32_MAX},
    {0},
};

const struct option_group run_option_groups[] = {RUN_OPTION_GROUPS, {0}};

static bool refuse(char *message, const char *before, const char *word, const char *after)
{
    return bounded_refusal(message, OPTION_MESSAGE_SIZE, before, word, after);
}

static const char *after_prefix(const char *word, const char *prefix)
{
    return strncmp(word, prefix, strlen(prefix)) ? NULL : word + strlen(prefix);
}

static bool check_tool(const char *tool, char *message)
{
    return !tool || !strcmp(tool, "massif") ||
           refuse(message, "massline replaces only --tool=massif; for the tool ", tool,
                  " use Valgrind");
}

bool run_options_parse(struct run_options *options, char *const *words,
                       char message[OPTION_MESSAGE_SIZE])
{
    /* First, or another tool's options would be reported as typing errors. */
    for (char *const *word = words; *word; word++)
        if (!check_tool(after_prefix(*word, "--tool="), message))
            return false;
    while (*words) {
        if (**words != '-')
            return refuse(message, "", *words, " is not an option");
        int taken = option_parse(run_option_groups, options, words, message);
        if (!taken)
            return false;
        words += taken;
    }
    return true;
}

static bool settle_sampling(struct run_options *options, char *message)
{
    enum { USUAL_BYTES = 512 << 10, FEWEST_BYTES = 64, MOST_BYTES = 1 << 30 };
    const char *given = options->sample;
    options->sample_bytes = given && strcmp(given, "yes") == 0 ? USUAL_BYTES : 0;
    if (!given || strcmp(given, "no") == 0)
        return true;
    if (!options->sample_bytes &&
        (!option_parse_size(given, &options->sample_bytes) ||
         options->sample_bytes < FEWEST_BYTES || options->sample_bytes > MOST_BYTES))
        return refuse(message, "--sample takes yes, no or a size from 64 to 1GiB, not ", given, "");
    return true;
}

bool snapshot_threshold_parse(const char *text, struct snapshot_threshold *threshold)
{
    *threshold = (struct snapshot_threshold){0};
    return strchr(text, '%')
               ? option_parse_percent(text, &threshold->percent) && threshold->percent > 0
               : option_parse_size(text, &threshold->bytes) && threshold->bytes > 0;
}

static bool is_none(const char *file)
{
    return file && strcmp(file, "none") == 0;
}

bool snapshot_schedule_settle(struct snapshot_schedule *schedule, const char *massif_out_file,
                              const char *json_out_file, char message[OPTION_MESSAGE_SIZE])
{
    enum { USUAL_KEPT = 24 };
    struct snapshot_threshold threshold;
    for (size_t i = 0; i < schedule->thresholds.count; i++)
        if (!snapshot_threshold_parse(schedule->thresholds.items[i], &threshold))
            return refuse(message,
                          "--snapshot-at takes a size such as 2GiB, or a percentage "
                          "such as 90%, not ",
                          schedule->thresholds.items[i], "");
    const char *fault = NULL;
    if (schedule->every_seconds >= 0 && schedule->every_seconds < 0.001)
        fault = "--snapshot-every takes a time of 1ms or more";
    else if (schedule->keep && schedule->every_seconds < 0)
        fault = "--snapshot-keep counts the snapshots of --snapshot-every, which is not given";
    else if (snapshot_schedule_is_set(schedule) && is_none(massif_out_file) &&
             is_none(json_out_file))
        fault = "snapshots need a kind of file, but both are turned off";
    schedule->keep = schedule->keep ? schedule->keep : USUAL_KEPT;
    struct bounded_text cause = bounded_start(message, OPTION_MESSAGE_SIZE);
    if (fault)
        bounded_add(&cause, fault);
    return !fault;
}

const char *const run_choice_names[] = {
    [WAY_RUN] = "massline run",
    [WAY_ATTACH] = "massline attach",
    [WAY_PRELOAD] = "LD_PRELOAD",
    [WITH_ABORT_IN] = "--abort-in",
    [WITH_ALLOCATOR] = "--allocator",
    [WITH_CHILDREN] = "--trace-children=yes",
    [WITH_ERROR_EXITCODE] = "--error-exitcode",
    [WITH_IGNORE_FN] = "--ignore-fn",
    [WITH_INSPECT] = "--inspect",
    [WITH_LEAK_CHECK] = "--leak-check",
    [WITH_LOG_FD] = "--log-fd",
    [WITH_PAGES] = "--pages-as-heap=yes",
    [WITH_PAUSE] = "--start-paused",
    [WITH_SAMPLE] = "--sample",
    [WITH_SCHEDULE] = "--snapshot-every or --snapshot-at",
    [WITH_STACKS] = "--stacks=yes",
};

#define NEEDS_THE_START "it needs the program's start; use 'massline run'"
#define NEEDS_EVERY_BLOCK "a block that is not recorded may hold the only pointer to another"

const struct run_conflict run_conflicts[] = {
    {WITH_SAMPLE, WITH_PAGES, "that records no blocks to take a sample of"},
    {WITH_STACKS, WITH_PAGES, "that counts stacks already"},
    {WITH_LEAK_CHECK, WITH_SAMPLE, NEEDS_EVERY_BLOCK},
    {WITH_LEAK_CHECK, WITH_PAGES, NEEDS_EVERY_BLOCK},
    {WITH_LEAK_CHECK, WITH_PAUSE, NEEDS_EVERY_BLOCK},
    {WITH_LEAK_CHECK, WAY_ATTACH, NEEDS_THE_START},
    {WITH_ABORT_IN, WAY_ATTACH, NEEDS_THE_START},
    {WITH_INSPECT, WITH_SAMPLE, NEEDS_EVERY_BLOCK},
    {WITH_INSPECT, WITH_PAGES, NEEDS_EVERY_BLOCK},
    {WITH_INSPECT, WITH_PAUSE, NEEDS_EVERY_BLOCK},
    {WITH_INSPECT, WAY_ATTACH, NEEDS_THE_START},
    {WITH_ALLOCATOR, WAY_ATTACH, NEEDS_THE_START},
    {WITH_CHILDREN, WAY_ATTACH, NEEDS_THE_START},
    {WITH_ERROR_EXITCODE, WAY_ATTACH, NEEDS_THE_START},
    {WITH_IGNORE_FN, WAY_ATTACH, NEEDS_THE_START},
    {WITH_PAGES, WAY_ATTACH, NEEDS_THE_START},
    {WITH_PAUSE, WAY_ATTACH, NEEDS_THE_START},
    {WITH_STACKS, WAY_ATTACH, NEEDS_THE_START},
    {WITH_ALLOCATOR, WAY_PRELOAD,
     "it needs 'massline run'; or name the allocator in LD_PRELOAD, after libmassline.so"},
    {WITH_SCHEDULE, WAY_PRELOAD, "it needs 'massline run'; or give it to 'massline snapshot PID'"},
    {WITH_LOG_FD, WAY_PRELOAD, "it needs 'massline run'; or use --log-file"},
    {WITH_ERROR_EXITCODE, WAY_PRELOAD,
     "it needs 'massline run'; or use 'massline check --max-lost=0'"},
    {0},
};

bool run_options_go_together(const struct run_options *options, enum run_choice way,
                             char message[OPTION_MESSAGE_SIZE])
{
    bool is_chosen[RUN_CHOICES] = {
        [WITH_ABORT_IN] = options->abort_in.count > 0,
        [WITH_ALLOCATOR] = options->allocator != NULL,
        [WITH_CHILDREN] = options->trace_children == CHILDREN_YES,
        [WITH_ERROR_EXITCODE] = options->error_exitcode != 0,
        [WITH_IGNORE_FN] = options->ignore_fns.count > 0,
        [WITH_INSPECT] = options->inspect && !options->leak_check,
        [WITH_LEAK_CHECK] = options->leak_check != LEAK_CHECK_NO,
        [WITH_LOG_FD] = options->log_fd != run_options_defaults.log_fd,
        [WITH_PAGES] = options->pages_as_heap,
        [WITH_PAUSE] = options->start_paused,
        [WITH_SAMPLE] = options->sample_bytes > 0,
        [WITH_SCHEDULE] = snapshot_schedule_is_set(&options->schedule),
        [WITH_STACKS] = options->stacks,
    };
    is_chosen[way] = true;
    struct bounded_text text = bounded_start(message, OPTION_MESSAGE_SIZE);
    for (const struct run_conflict *pair = run_conflicts; pair->reason; pair++) {
        if (!is_chosen[pair->option] || !is_chosen[pair->other])
            continue;
        if (text.length > 0)
            bounded_add(&text, ". ");
        bounded_add(&text, run_choice_names[pair->option]);
        bounded_add(&text, " cannot go with ");
        bounded_add(&text, run_choice_names[pair->other]);
        bounded_add(&text, ": ");
        bounded_add(&text, pair->reason);
        if (way != WAY_PRELOAD) /* There they are only warnings, so none may hide another. */
            break;
    }
    return text.length == 0;
}

bool run_options_settle(struct run_options *options, char message[OPTION_MESSAGE_SIZE])
{
    if (!check_tool(options->tool, message))
        return false;
    struct bounded_text cause = bounded_start(message, OPTION_MESSAGE_SIZE);
    if (options->alignment & (options->alignment - 1)) {
        bounded_add(&cause, "--alignment takes a power of two, not ");
        bounded_add_integer(&cause, options->alignment);
        return false;
    }
    options->inspect |= options->leak_check != LEAK_CHECK_NO;
    if (options->trace_children == CHILDREN_DEFAULT)
        options->trace_children = options->tool         ? CHILDREN_NO
                                  : options->leak_check ? CHILDREN_YES
                                                        : CHILDREN_AUTO;
    return settle_sampling(options, message) &&
           snapshot_schedule_settle(&options->schedule, options->massif_out_file,
                                    options->json_out_file, message) &&
           run_options_go_together(options, WAY_RUN, message);
}

bool run_option_is_massifs(const char *word)
{
    const char *name = after_prefix(word, "--");
    for (const struct option_spec *spec = run_massif_specs; name && spec->name; spec++) {
        const char *rest = after_prefix(name, spec->name);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    return false;
}

static const char *variable_value(char *const *environment, const char *name, size_t length)
{
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

bool run_expand_name(const char *pattern, int64_t pid, char *const *environment, char *name,
                     size_t name_size, char message[OPTION_MESSAGE_SIZE])
{
    if (pattern[0] == '~')
        return refuse(message, "the file name ", pattern,
                      " starts with a ~ that the shell did not expand; write $HOME or ./~");
    struct bounded_text text = bounded_start(name, name_size);
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%') {
            bounded_add_part(&text, at, 1);
        } else if (*at == 'p' || *at == 'n') {
            /* %n counts a process's files of one kind, and it has only one. */
            bounded_add_integer(&text, *at == 'p' ? pid : 1);
        } else if (after_prefix(at, "q{") && strchr(at, '}')) {
            size_t length = strcspn(at + 2, "}");
            const char *value = variable_value(environment, at + 2, length);
            if (!value)
                return refuse(message, "the file name ", pattern,
                              " uses an environment variable that is not set");
            bounded_add(&text, value);
            at += 2 + length;
        } else {
            return refuse(message, "in the file name ", pattern,
                          ", a % must begin %p, %n, %q{VAR} or %%");
        }
    }
    if (text.cut || !text.length)
        return refuse(message, "the file name ", pattern, text.cut ? " is too long" : " is empty");
    return true;
}

/* Valgrind's core options that change no figure here. Scripts pass them, so they are accepted. */

#define IGNORED(option)                                                                            \
    {                                                                                              \
        .name = (option), .kind = OPTION_IGNORED                                                   \
    }

const struct option_spec run_ignored_specs[] = {
    {.name = "show-error-list", .letter = 's', .kind = OPTION_IGNORED},
    IGNORED("allow-mismatched-debuginfo"),
    IGNORED("aspace-minaddr"),
    IGNORED("avg-transtab-entry-size"),
    IGNORED("child-silent-after-fork"),
    IGNORED("command-line-only"),
    IGNORED("core-redzone-size"),
    IGNORED("debug-dump"),
    IGNORED("debuginfo-server"),
    IGNORED("default-suppressions"),
    IGNORED("dsymutil"),
    IGNORED("dump-error"),
    IGNORED("enable-debuginfod"),

    IGNORED("error-limit"),
    IGNORED("error-markers"),
    IGNORED("exit-on-first-error"),
    IGNORED("fair-sched"),
    IGNORED("gen-suppressions"),
    IGNORED("input-fd"),
    IGNORED("keep-debuginfo"),
    IGNORED("kernel-variant"),
    IGNORED("launched-with-multi"),
    IGNORED("main-stacksize"),
    IGNORED("max-guard-pages"),
    IGNORED("max-stackframe"),
    IGNORED("max-threads"),
    IGNORED("merge-recursive-frames"),
    IGNORED("modify-fds"),
    IGNORED("num-callers"),
    IGNORED("num-transtab-sectors"),
    IGNORED("profile-flags"),
    IGNORED("profile-heap"),
    IGNORED("profile-interval"),
    IGNORED("progress-interval"),
    IGNORED("px-default"),
    IGNORED("px-file-backed"),
    IGNORED("read-var-info"),
    IGNORED("realloc-zero-bytes-frees"),
    IGNORED("redzone-size"),
    IGNORED("require-text-symbol"),
    IGNORED("resync-filter"),
    IGNORED("run-cxx-freeres"),
    IGNORED("run-libc-freeres"),
    IGNORED("sanity-level"),
    IGNORED("scheduling-quantum"),
    IGNORED("show-emwarns"),
    IGNORED("sigill-diagnostics"),
    IGNORED("sim-hints"),
    IGNORED("smc-check"),
    IGNORED("soname-synonyms"),
    IGNORED("stats"),

    IGNORED("sym-offsets"),
    IGNORED("time-stamp"),
    IGNORED("trace-cfi"),
    IGNORED("trace-flags"),
    IGNORED("trace-malloc"),
    IGNORED("trace-notabove"),
    IGNORED("trace-notbelow"),
    IGNORED("trace-redir"),
    IGNORED("trace-sched"),
    IGNORED("trace-signals"),
    IGNORED("trace-symtab"),
    IGNORED("trace-symtab-patt"),
    IGNORED("trace-syscalls"),
    IGNORED("track-fds"),
    IGNORED("unw-stack-scan-frames"),
    IGNORED("unw-stack-scan-thresh"),
    IGNORED("valgrind-stacksize"),
    IGNORED("vex-guest-chase"),
    IGNORED("vex-guest-max-insns"),
    IGNORED("vex-iropt-fold-expr"),
    IGNORED("vex-iropt-level"),
    IGNORED("vex-iropt-register-updates"),
    IGNORED("vex-iropt-unroll-thresh"),
    IGNORED("vex-iropt-verbosity"),
    IGNORED("vex-regalloc-version"),
    IGNORED("vgdb"),
    IGNORED("vgdb-error"),
    IGNORED("vgdb-poll"),
    IGNORED("vgdb-prefix"),
    IGNORED("vgdb-shadow-registers"),
    IGNORED("vgdb-stop-at"),
    IGNORED("wait-for-gdb"),
    IGNORED("xml"),
    IGNORED("xml-fd"),
    IGNORED("xml-file"),
    IGNORED("xml-socket"),
    IGNORED("xml-user-comment"),
    IGNORED("xtree-compress-strings"),
    IGNORED("xtree-memory"),
    IGNORED("xtree-memory-file"),
    {0},
};
