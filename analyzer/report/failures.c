/* Requests that the allocator refused. Their blocks never existed, so no other view has them. */
#include "analyzer/analysis/ranking.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { NAME_COLUMN = 4 };

static const char *thread_name(const struct profile *profile, const struct failure *failure)
{
    return failure->thread == NO_ID ? NULL : profile->threads.items[failure->thread].name;
}

static char *size_text(uint64_t bytes)
{
    if (bytes > INT64_MAX)
        return xasprintf("%llu bytes (%lld, if taken as signed)", (unsigned long long)bytes,
                         (long long)bytes);
    if (bytes < 1024)
        return xstrdup(text_bytes((int64_t)bytes).text);
    return xasprintf("%s (%s bytes)", text_bytes((int64_t)bytes).text,
                     text_count((int64_t)bytes).text);
}

/* The caller frees it. */
static char *circumstances(const struct profile *profile, const struct failure *failure)
{
    char *text = size_text(failure->size_bytes);
    if (failure->time_ns != UNMEASURED)
        text = reconcat(text, text, " at ", text_duration(failure->time_ns).text, NULL);
    if (thread_name(profile, failure))
        text = reconcat(text, text, " in thread ", thread_name(profile, failure), NULL);
    if (failure->live_bytes != UNMEASURED)
        text = reconcat(text, text, ", with ", text_bytes(failure->live_bytes).text, " live", NULL);
    if (failure->limit_bytes != UNMEASURED)
        text = reconcat(text, text, ", under a limit of ", text_bytes(failure->limit_bytes).text,
                        NULL);
    return text;
}

static void print_failure(const struct report *report, const struct failure *failure)
{
    struct terminal *terminal = report->terminal;
    const struct blame *blame = report->blame;
    char *text = circumstances(report->profile, failure);
    terminal_paragraph(terminal, STYLE_PLAIN, "%s", text);
    free(text);
    struct ranking_entry entry = failure_entry(blame, failure);
    char *location = blame_location_text(blame, entry.call_site);
    terminal_move_to(terminal, NAME_COLUMN);
    print_name_and_location(terminal, STYLE_STRONG, blame_function_name(blame, entry.call_site),
                            location);
    free(location);
    if (entry.via != NO_ID)
        terminal_print(terminal, STYLE_FAINT, "  via %s", blame->names[entry.via]);
    terminal_end_line(terminal);
    chain_print(terminal, blame, &entry, NAME_COLUMN + 2);
}

static bool same_request(const struct failure *a, const struct failure *b)
{
    return a->size_bytes == b->size_bytes && a->stack == b->stack && a->thread == b->thread;
}

void print_failures(const struct report *report)
{
    struct terminal *terminal = report->terminal;
    const struct failure *failures = report->profile->failures;
    int64_t count = report->profile->failed_allocations;
    if (count <= 0)
        return;
    const struct failure *tipped = NULL;
    for (int kind = 0; kind < FAILURE_KINDS; kind++) {
        const struct failure *failure = &failures[kind];
        if (failure->tipped_by_massline)
            tipped = failure;
        if (kind && (same_request(failure, failures) || same_request(failure, failure - 1)))
            continue;
        if (count == 1)
            terminal_print(terminal, STYLE_ALERT, "An allocation failed: ");
        else if (kind == FAILURE_FIRST)
            terminal_print(terminal, STYLE_ALERT,
                           "%s allocations failed. The first: ", text_count(count).text);
        else
            terminal_print(terminal, STYLE_ALERT, "The %s: ", json_failure_keys[kind]);
        print_failure(report, failure);
    }
    if (tipped)
        terminal_paragraph(terminal, STYLE_PLAIN,
                           "massline's own tables took %s of the address space, and may have "
                           "tipped it over: raise the limit by as much to be sure.",
                           text_bytes(tipped->own_bytes).text);
    terminal_end_line(terminal);
}

void put_failures(const struct report *report)
{
    if (report->profile->failed_allocations <= 0)
        return;
    struct json_object *failures = put_object(report->json, "failures");
    for (int kind = 0; kind < FAILURE_KINDS; kind++) {
        const struct failure *failure = &report->profile->failures[kind];
        struct json_object *object = put_object(failures, json_failure_keys[kind]);
        json_object_object_add(object, "size_bytes", json_object_new_uint64(failure->size_bytes));
        put_figure(object, "time_ns", failure->time_ns);
        put_text(object, "thread", thread_name(report->profile, failure));
        put_figure(object, "live_bytes", failure->live_bytes);
        put_figure(object, "limit_bytes", failure->limit_bytes);
        put_flag(object, "tipped_by_massline", failure->tipped_by_massline);
        struct json_object *stack = put_array(object, "stack");
        for (struct cursor at = blame_first(report->blame, failure->stack); at.call_site != NO_ID;
             at = blame_next(report->blame, at))
            put_call_site(put_object(stack, NULL), report->blame, at.call_site);
    }
}
