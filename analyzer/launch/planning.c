#include "analyzer/launch/planning.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/symbols/debug_files.h"

/* MASSLINE_OPTIONS, then the command line's options, which so win over them. */
static char *gather_options(char *const *words, const char *end)
{
    const char *from_environment = getenv("MASSLINE_OPTIONS");
    char *text = xstrdup(from_environment ? from_environment : "");
    for (char *const *word = words; *word && *word != end; word++) {
        char *quoted = text_shell_word(*word);
        if (strcmp(*word, "--") != 0)
            text = reconcat(text, text, " ", quoted, NULL);
        free(quoted);
    }
    return text;
}

static bool check_environment_options(struct error *error)
{
    char message[OPTION_MESSAGE_SIZE], *words[RUN_PLAN_MAX_WORDS];
    const char *given = getenv("MASSLINE_OPTIONS");
    char *text = xstrdup(given ? given : "");
    struct run_options options = run_options_defaults;
    bool is_good = option_split_words(text, words, RUN_PLAN_MAX_WORDS, message) >= 0 &&
                   run_options_parse(&options, words, message);
    free(text);
    return is_good || error_set(error, "in MASSLINE_OPTIONS: %s", message);
}

static bool check_log_file(const struct run_plan *plan, struct error *error)
{
    char name[PATH_MAX], message[OPTION_MESSAGE_SIZE];
    if (!plan->options.log_file)
        return true;
    return (run_expand_name(plan->options.log_file, plan->root_pid, environ, name, sizeof name,
                            message) &&
            run_plan_check_writable(plan, name, message)) ||
           error_set(error, "%s", message);
}

bool make_plan(struct run_plan *plan, char *const *words, const char *end, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE];
    char *text = gather_options(words, end);
    plan->is_attach = !end; /* No program follows the options. */
    bool is_made = check_environment_options(error) &&
                   (run_plan_make(plan, text, environ, message) || error_set(error, "%s", message));
    free(text);
    return is_made && check_log_file(plan, error) &&
           (!plan->options.leak_check ||
            profile_suppress_by_files(NULL, &plan->options.suppressions, NULL, error)) &&
           (!plan->options.debuginfod || debuginfod_available(error));
}
