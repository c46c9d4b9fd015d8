#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "analyzer/render/notices.h"
#include "analyzer/report/report.h"

static void print_process(const struct report *report)
{
    struct terminal *terminal = report->terminal;
    const struct profile *profile = report->profile;
    char *command = command_text(profile);
    terminal_print(terminal, STYLE_STRONG, "%s", command);
    terminal_end_line(terminal);
    free(command);

    char *facts = xstrdup(report->path);
    int64_t duration_ns = profile->snapshots.items[profile->snapshots.count - 1].time_ns;
    if (profile->pid != UNMEASURED) {
        char *pid = xasprintf(", pid %" PRId64, profile->pid);
        facts = reconcat(facts, facts, pid, NULL);
        free(pid);
    }
    if (profile->allocator && strcmp(profile->allocator, "glibc") != 0)
        facts = reconcat(facts, facts, ", on ", profile->allocator, NULL);
    if (duration_ns != UNMEASURED)
        facts = reconcat(facts, facts, ", ran ", text_duration(duration_ns).text, NULL);
    if (profile->massif_source)
        facts = reconcat(facts, facts, ", a Massif file", NULL);
    char *ending = profile_tells_ending(profile) ? ending_text(profile) : xstrdup("");
    terminal_paragraph(terminal, STYLE_FAINT, "%s%s%s", facts, *ending ? ", " : "", ending);
    free(ending);
    free(facts);
}

void print_opening(const struct report *report)
{
    bool pointed = larger_process_print(report->terminal, report->profile, report->path);
    if (notices_print(report->terminal, report->profile, NULL) || pointed)
        terminal_end_line(report->terminal);
    print_failures(report);
    print_process(report);
}

void print_heading(struct terminal *terminal, const char *title, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_HEADING, "%s%s", title, *text ? ": " : "");
    terminal_paragraph(terminal, STYLE_PLAIN, "%s", text);
    free(text);
}

void print_metric_heading(const struct report *report, const struct weights *weights,
                          const char *remark)
{
    struct short_text title = weights_title(weights);
    char *selection =
        weights->excluded
            ? xasprintf(" selected, of %s",
                        text_value(weights->unit, weights->total + weights->excluded).text)
            : xstrdup("");
    print_heading(report->terminal, title.text, "%s%s%s%s",
                  text_value(weights->unit, weights->total).text,
                  text_margin(weights->unit, weights->margin).text, selection, remark);
    free(selection);
}

static char *append_word(char *command, const char *option, const char *value)
{
    char *word = text_shell_word(value);
    command = reconcat(command, command, " ", option, word, NULL);
    free(word);
    return command;
}

static char *append_list(char *command, const char *option, const struct option_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        command = append_word(command, option, list->items[i]);
    return command;
}

void suggest_command(const struct report *report, const char *verb, bool selected, const char *more)
{
    const struct selectors *selectors = &report->options->selectors;
    bool looks_like_option = report->path[0] == '-' && report->path[1];
    char *command =
        append_word(concat("massline ", verb, NULL), looks_like_option ? "./" : "", report->path);
    if (selected) {
        command = append_list(command, "--focus=", &selectors->focus);
        command = append_list(command, "--hide=", &selectors->hide);
        command = append_list(command, "--alloc-fn=", &selectors->alloc_fns);
        if (!selectors->fold)
            command = append_word(command, "--fold=", "no");
    }
    struct terminal uncut = *report->terminal;
    uncut.uncut = true;
    terminal_print(&uncut, STYLE_PLAIN, "  %s%s%s", command, *more ? " " : "", more);
    terminal_end_line(&uncut);
    free(command);
}
