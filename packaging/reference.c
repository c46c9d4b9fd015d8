/* Usage: reference man|bash|conflicts < FILE
 * Copies the man page, the completion script or docs/limits.md, with its marked part rewritten from
 * the tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/commands/command.h"
#include "common/run_options.h"

/* Keeps roff from reading text as requests, or from turning what users type into typography. */
static void print_roff(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\\')
            fputs("\\e", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*at);
    }
}

static void print_man_option(const struct option_spec *spec)
{
    fputs(".TP\n\\fB", stdout);
    if (spec->letter)
        printf("\\-%c\\fR, \\fB", spec->letter);
    fputs("\\-\\-", stdout);
    print_roff(spec->name);
    if (help_value_name(spec)) {
        fputs("=\\fI", stdout);
        print_roff(help_value_name(spec));
    }
    puts("\\fR");
    print_roff(spec->help);
    putchar('\n');
}

static void print_man_command(const struct command *command)
{
    printf(".SS massline %s \\fR[\\fIOPTION\\fR...] \\fI", command->name);
    print_roff(command->operands);
    puts("\\fR");
    print_roff(command->summary);
    puts("\n.IP\n.EX");
    print_roff(command->example);
    puts("\n.EE");
    for (const struct option_group *group = command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (spec->kind != OPTION_IGNORED && help_lists(command, spec))
                print_man_option(spec);

    const char *heading = ".PP\nAccepted, with no effect:\n";
    for (const struct option_group *group = command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (spec->kind == OPTION_IGNORED) {
                printf("%s\\-\\-", heading);
                print_roff(spec->name);
                putchar('\n');
                heading = "";
            }
}

static void print_man(void)
{
    for (size_t i = 0; command_at(i); i++)
        print_man_command(command_at(i));
}

static void print_bash_options(const struct command *command)
{
    printf("    %s)\n        options=(\n", command->name);
    for (const struct option_group *group = command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++) {
            const char *value = help_value_name(spec);
            if (help_lists(command, spec))
                printf("            '--%s%s%s'\n", spec->name, value ? "=" : "",
                       value ? value : "");
        }
    puts("        )\n        ;;");
}

static void print_bash(void)
{
    fputs("    commands=(", stdout);
    for (size_t i = 0; command_at(i); i++)
        printf("%s%s", i ? " " : "", command_at(i)->name);
    puts(")\n    case $1 in");
    for (size_t i = 0; command_at(i); i++)
        print_bash_options(command_at(i));
    puts("    esac");
}

static void print_conflicts(void)
{
    puts("\n| Option | Cannot go with | Because |\n|---|---|---|");
    for (const struct run_conflict *pair = run_conflicts; pair->reason; pair++)
        printf("| `%s` | `%s` | %s |\n", run_choice_names[pair->option],
               run_choice_names[pair->other], pair->reason);
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return STATUS_USAGE;
    void (*print_generated)(void) = strcmp(argv[1], "man") == 0    ? print_man
                                    : strcmp(argv[1], "bash") == 0 ? print_bash
                                                                   : print_conflicts;
    bool replacing = false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        if (strstr(line, "END GENERATED"))
            replacing = false;
        if (!replacing)
            fputs(line, stdout);
        if (strstr(line, "BEGIN GENERATED")) {
            print_generated();
            replacing = true;
        }
    }
    free(line);
    return replacing || fclose(stdout) ? STATUS_FAILED : STATUS_OK;
}
