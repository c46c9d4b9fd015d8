#include "analyzer/render/notices.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/model/estimates.h"

static void print_notice(struct terminal *terminal, const char *path, const char *message,
                         int64_t count)
{
    terminal_print(terminal, STYLE_ALERT, "warning: ");
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, count);
    bool told = count <= 1 || strstr(message, digits) || strstr(message, text_count(count).text);
    char *times = told ? xstrdup("") : xasprintf(" (count: %s)", text_count(count).text);
    terminal_paragraph(terminal, STYLE_PLAIN, "%s%s%s%s", path ? path : "", path ? ": " : "",
                       message, times);
    free(times);
}

char *late_start_text(const struct profile *profile)
{
    if (profile->attached_rss_bytes == UNMEASURED)
        return NULL;
    return xasprintf("recording began late, by attach, so the heap shown is only what was "
                     "allocated since; %s was resident before, %s of it anonymous",
                     text_bytes(profile->attached_rss_bytes).text,
                     text_bytes(profile->attached_anonymous_bytes).text);
}

/* Takes over the note, which may be NULL. */
static void print_note(struct terminal *terminal, const char *path, char *note)
{
    if (!note)
        return;
    terminal_print(terminal, STYLE_ALERT, "note: ");
    terminal_paragraph(terminal, STYLE_PLAIN, "%s%s%s", path ? path : "", path ? ": " : "", note);
    free(note);
}

bool notices_print(struct terminal *terminal, const struct profile *profile, const char *path)
{
    print_note(terminal, path, late_start_text(profile));
    print_note(terminal, path, estimate_text(profile));
    if (!profile->complete)
        print_notice(terminal, path, "this profile is incomplete, so its figures may be too low",
                     1);
    for (size_t i = 0; i < profile->warnings.count; i++)
        print_notice(terminal, path, profile->warnings.items[i].message,
                     profile->warnings.items[i].count);
    return !profile->complete || profile->warnings.count || profile_is_sampled(profile) ||
           profile->attached_rss_bytes != UNMEASURED;
}

char *larger_process_text(const struct profile *profile, const char *path)
{
    const struct other_process *larger = profile_larger_process(profile);
    if (!larger)
        return NULL;
    char *file = other_process_path(profile, path, larger);
    char *word = file ? text_shell_word(file) : NULL;
    char *text = xasprintf(
        "%s is of a process that added %s; the largest of its run is %s (pid %" PRId64
        ") with %s%s%s",
        path, text_bytes(profile_importance(profile).added_bytes).text, larger->program,
        larger->pid, text_bytes(larger->added_bytes).text, word ? ", in " : "", word ? word : "");
    free(word);
    free(file);
    return text;
}

bool larger_process_print(struct terminal *terminal, const struct profile *profile,
                          const char *path)
{
    char *text = larger_process_text(profile, path);
    if (!text)
        return false;
    terminal_print(terminal, STYLE_ALERT, "note: ");
    terminal_paragraph(terminal, STYLE_PLAIN, "%s", text);
    free(text);
    return true;
}

static struct terminal notices_terminal(void)
{
    struct terminal terminal = terminal_open(stderr);
    terminal.width = INT_MAX;
    return terminal;
}

void profile_notices(const struct profile *profile, const char *path)
{
    struct terminal terminal = notices_terminal();
    notices_print(&terminal, profile, path);
}

char *ending_text(const struct profile *profile)
{
    const struct ended *ended = &profile->ended;
    if (!profile_tells_ending(profile))
        return xstrdup("the file does not say how it ended");
    if (ended->how == ENDED_EXIT)
        return xasprintf("%s with status %d", ended->destructors_ran ? "exited" : "called _exit",
                         ended->status);
    if (ended->how == ENDED_SIGNAL && sigabbrev_np(ended->signal))
        return xasprintf("killed by SIG%s", sigabbrev_np(ended->signal));
    if (ended->how == ENDED_SIGNAL)
        return xasprintf("killed by signal %d", ended->signal);
    if (ended->how == ENDED_UNKNOWN && profile_warning(profile, "replaced_by_exec"))
        return xstrdup("went on to run another program");
    return xstrdup(ended->how == ENDED_RUNNING ? "still running"
                                               : "ended unobserved, perhaps killed");
}

char *earlier_image_text(const struct profile *profile)
{
    int64_t bytes = profile->earlier_peak_bytes;
    if (bytes <= profile_importance(profile).added_bytes)
        return NULL;
    return xasprintf(
        "the process held %s before it ran this program by exec; only --whole-run counts that",
        text_bytes(bytes).text);
}

char *command_text(const struct profile *profile)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (size_t i = 0; i < profile->command.count; i++) {
        const char *word = profile->command.items[i];
        char *quoted = profile->massif_source ? xstrdup(word) : text_shell_word(word);
        fprintf(stream, "%s%s", i ? " " : "", quoted);
        free(quoted);
    }
    fclose(stream);
    return text;
}

char *rss_remark(const struct profile *profile)
{
    int64_t most = UNMEASURED;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if (profile->snapshots.items[i].gauges[GAUGE_OWN_RSS] > most)
            most = profile->snapshots.items[i].gauges[GAUGE_OWN_RSS];
    return concat("without massline's own ", most == UNMEASURED ? "share" : text_bytes(most).text,
                  NULL);
}

void larger_process_notice(const struct profile *profile, const char *path)
{
    struct terminal terminal = notices_terminal();
    larger_process_print(&terminal, profile, path);
}
