
#include <string.h>

#include "analyzer/commands/command.h"

enum { LINE_WIDTH = 80, HELP_COLUMN = 30 };

/* Prints the words from `column` on, in lines indented by `indent`. Returns the column reached. */
static int print_wrapped(const char *prefix, const char *text, int column, int indent, FILE *out)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        bool starts_line = column <= indent;
        if (!starts_line && column + 1 + (int)strlen(prefix) + length > LINE_WIDTH) {
            fputc('\n', out);
            column = 0;
            starts_line = true;
        }
        column +=
            fprintf(out, "%*s%s%.*s", starts_line ? indent - column : 1, "", prefix, length, text);
        text += length + strspn(text + length, " ");
    }
    return column;
}

const char *help_value_name(const struct option_spec *spec)
{
    if (spec->kind == OPTION_FLAG || spec->kind == OPTION_IGNORED)
        return NULL;
    return spec->kind == OPTION_YES_NO ? "yes|no" : spec->value;
}

bool help_lists(const struct command *command, const struct option_spec *spec)
{
    for (const char *const *name = command->unlisted; name && *name; name++)
        if (strcmp(*name, spec->name) == 0)
            return false;
    return true;
}

static void print_option(const struct option_spec *spec, FILE *out)
{
    int column = fprintf(out, "  ");
    if (spec->letter)
        column += fprintf(out, "-%c, ", spec->letter);
    column += fprintf(out, "--%s", spec->name);
    if (help_value_name(spec))
        column += fprintf(out, "=%s", help_value_name(spec));
    if (column + 2 > HELP_COLUMN) {
        fputc('\n', out);
        column = 0;
    }
    print_wrapped("", spec->help, column, HELP_COLUMN, out);
    fputc('\n', out);
}

static void print_ignored_options(const struct command *command, FILE *out)
{
    int column = 0;
    for (const struct option_group *group = command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++) {
            if (spec->kind != OPTION_IGNORED)
                continue;
            if (!column)
                fputs("\nAccepted, with no effect:\n", out);
            column = print_wrapped("--", spec->name, column, 2, out);
        }
    if (column)
        fputc('\n', out);
}

void help_print_command(const struct command *command, FILE *out)
{
    fputs("Example:\n", out);
    for (const char *line = command->example; *line;) {
        int length = (int)strcspn(line, "\n");
        fprintf(out, "  %.*s\n", length, line);
        line += length + strspn(line + length, "\n ");
    }
    fprintf(out, "\nUsage: massline %s [OPTION...] %s\n", command->name, command->operands);
    print_wrapped("", command->summary, 0, 2, out);
    fputs("\n\nOptions:\n", out);
    for (const struct option_group *group = command->groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (spec->kind != OPTION_IGNORED && help_lists(command, spec))
                print_option(spec, out);
    print_option(&(struct option_spec){.name = "help", .letter = 'h', .help = "show this help"},
                 out);
    print_ignored_options(command, out);
    if (command->launches)
        fputs("\nMASSLINE_OPTIONS takes the same options; the command line wins over it.\n", out);
}

void help_print_overview(FILE *out)
{
    const int summary_column = 14;
    fputs("Example:\n"
          "  massline run ./program arg    # profile a program's heap\n"
          "  massline report               # see which functions hold the peak\n"
          "\n"
          "Usage: massline COMMAND [OPTION...] [OPERAND...]\n"
          "       massline [OPTION...] ./PROGRAM [ARG...]    the same as 'massline run'\n"
          "       massline --help | --version\n"
          "\n"
          "Commands:\n",
          out);
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        int column = fprintf(out, "  %s", command->name);
        print_wrapped("", command->summary, column, summary_column, out);
        fputc('\n', out);
    }
    fputs("\n'massline COMMAND --help' lists a command's options.\n", out);
}
