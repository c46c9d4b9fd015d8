/* Picks the command, parses its options and runs it. A launched program inherits this process's
 * signal dispositions and descriptors, so they stay untouched on the way to `run`. */
#include <errno.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/error.h"
#include "analyzer/base/text.h"
#include "analyzer/commands/command.h"
#include "common/options.h"
#include "common/version.h"
#include "include/verdicts.h"
#include "patches.h"
#include "process_layout.h"

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && strcmp(word, "--") != 0;
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

/* Answers --help or --version, if the word is one of them. The command may be NULL. */
static bool answer_question(const struct command *command, const char *word)
{
    if (!strcmp(word, "--version"))
        puts("massline " MASSLINE_VERSION);
    else if (!asks_for_help(word))
        return false;
    else if (command)
        help_print_command(command, stdout);
    else
        help_print_overview(stdout);
    return true;
}

/* A full disk shows only once the buffer is flushed. */
static int finish_output(int status, int failure_status)
{
    bool flushed = fflush(stdout) == 0;
    if (flushed && !ferror(stdout))
        return status;
    /* A command that failed with nothing left to flush has said why. */
    if (!flushed || status < failure_status)
        notice("cannot write to standard output%s%s", flushed ? "" : ": ",
               flushed ? "" : strerror(errno));
    return status > failure_status ? status : failure_status;
}

static int launch(const struct command *command, char **words)
{
    char **program = words;
    for (; *program && is_option(*program); program++)
        if (answer_question(command, *program))
            return finish_output(STATUS_OK, STATUS_LAUNCHER_FAILED);
    program += *program && !strcmp(*program, "--");
    return command->run(&(struct invocation){
        .operands = program, .operand_count = countargv(program), .words = words});
}

static bool check_operands(const struct command *command, const struct invocation *invocation)
{
    if (invocation->operand_count < command->min_operands)
        notice("%s needs %s", command->name, command->operands);
    else if (command->max_operands >= 0 && invocation->operand_count > command->max_operands)
        notice("%s takes %s, so '%s' is one too many", command->name, command->operands,
               invocation->operands[command->max_operands]);
    else
        return true;
    fprintf(stderr, "hint: 'massline %s --help' shows an example\n", command->name);
    return false;
}

/* Options may stand anywhere before "--". */
static int parse_and_run(const struct command *command, struct invocation *invocation)
{
    bool options_ended = false;
    for (char **word = invocation->words; *word;) {
        if (!options_ended && !strcmp(*word, "--")) {
            options_ended = true;
            word++;
        } else if (options_ended || !is_option(*word)) {
            invocation->operands[invocation->operand_count++] = *word++;
        } else if (answer_question(command, *word)) {
            return STATUS_OK;
        } else {
            char message[OPTION_MESSAGE_SIZE];
            int taken = option_parse(command->groups, invocation->options, word, message);
            if (!taken) {
                notice("%s", message);
                return STATUS_USAGE;
            }
            word += taken;
        }
    }
    return check_operands(command, invocation) ? command->run(invocation) : STATUS_USAGE;
}

/* To a caller of `check`, the usual status would say that the budget was exceeded. */
static void fail_to_judge(void)
{
    _exit(STATUS_USAGE);
}

static int invoke(const struct command *command, char **words)
{
    if (command->launches)
        return launch(command, words);
    /* Ends quietly in a pipe to `head`, even under a parent that ignores the signal. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* A write then fails, with a cause to report. */
    if (command->judges)
        xatexit(fail_to_judge); /* Runs only when memory has run out. */
    struct invocation invocation = {
        .options = xcalloc(1, command->options_size),
        .operands = xcalloc((size_t)countargv(words) + 1, sizeof(char *)),
        .words = words,
    };
    if (command->defaults)
        memcpy(invocation.options, command->defaults, command->options_size);
    int status = parse_and_run(command, &invocation);
    free(invocation.options);
    free(invocation.operands);
    return finish_output(status, command->judges ? STATUS_USAGE : STATUS_FAILED);
}

static int refuse_unknown_command(char **words)
{
    struct spelling spelling = {.word = words[0], .length = strlen(words[0])};
    for (size_t i = 0; command_at(i); i++)
        spelling_consider(&spelling, command_at(i)->name);
    if (spelling.nearest)
        notice("unknown command '%s'; did you mean '%s'?", words[0], spelling.nearest);
    else
        notice("unknown command '%s'", words[0]);
    char *program = text_shell_word(words[0]);
    text_make_printable(program);
    fprintf(stderr, "hint: to profile a program of that name: massline run %s%s\n", program,
            words[1] ? " ..." : "");
    free(program);
    return STATUS_USAGE;
}

static int show_help(char **topic)
{
    const struct command *command = *topic ? command_named(*topic) : NULL;
    if (*topic && !command)
        return refuse_unknown_command(topic);
    answer_question(command, "--help");
    return finish_output(STATUS_OK, STATUS_FAILED);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        help_print_overview(stderr);
        return STATUS_USAGE;
    }
    const char *first = argv[1];
    if (!strcmp(first, "help"))
        return show_help(argv + 2);
    if (!strcmp(first, JUDGE_MODULE_COMMAND))
        return judge_module(argv + 2);
    if (!strcmp(first, PLAN_PATCHES_COMMAND))
        return run_plan_patches(argv + 2);
    if (!strcmp(first, INSPECT_AT_EXIT_COMMAND))
        return run_inspect_at_exit(argv + 2);
    if (answer_question(NULL, first))
        return finish_output(STATUS_OK, STATUS_FAILED);
    bool implies_run = first[0] == '-' || strchr(first, '/');
    const struct command *command = command_named(implies_run ? "run" : first);
    if (!command)
        return refuse_unknown_command(argv + 1);
    return invoke(command, argv + (implies_run ? 1 : 2));
}
