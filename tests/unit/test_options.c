#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/run_options.h"

struct values {
    bool flag, yes;
    int choice;
    int64_t count, size;
    double percent;
    const char *output;
    struct option_list list;
};

#define FIELD(member) offsetof(struct values, member)

static const struct option_spec specs[] = {
    {"flag", 'f', OPTION_FLAG, FIELD(flag), NULL, "", 0, 0},
    {"yes", 0, OPTION_YES_NO, FIELD(yes), NULL, "", 0, 0},
    {"choice", 0, OPTION_CHOICE, FIELD(choice), "ms|m|B", "", 0, 0},
    {"count", 0, OPTION_INTEGER, FIELD(count), "N", "", -1, 200},
    {"size", 0, OPTION_SIZE, FIELD(size), "SIZE", "", 0, 0},
    {"percent", 0, OPTION_PERCENT, FIELD(percent), "P", "", 0, 100},
    {"output", 'o', OPTION_TEXT, FIELD(output), "FILE", "", 0, 0},
    {"list", 0, OPTION_LIST, FIELD(list), "X", "", 0, 0},
    {0},
};
static const struct option_group groups[] = {{specs, 0}, {0}};

static struct values values;
static char message[OPTION_MESSAGE_SIZE];

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define PARSE(...) option_parse(groups, &values, WORDS(__VA_ARGS__), message)

static void sizes_take_binary_and_decimal_units(void **state)
{
    (void)state;
    const struct {
        char *word;
        int64_t bytes;
    } cases[] = {
        {"--size=0", 0},
        {"--size=1000B", 1000},
        {"--size=64MiB", 64 << 20},
        {"--size=64m", 64 << 20},
        {"--size=1.5 KiB", 1536},
        {"--size=1.1kB", 1100},
        {"--size=1.5GB", 1500000000},
        {"--size=9223372036854775807", INT64_MAX},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_int_equal(PARSE(cases[i].word), 1);
        assert_int_equal(values.size, cases[i].bytes);
    }
}

static void percentages_round_as_strtod_does(void **state)
{
    (void)state;
    for (int thousandths = 0; thousandths <= 100000; thousandths += 7) {
        char word[32];
        snprintf(word, sizeof word, "--percent=%d.%03d%%", thousandths / 1000, thousandths % 1000);
        assert_int_equal(PARSE(word), 1);
        assert_true(values.percent == strtod(strchr(word, '=') + 1, NULL));
    }
}

static void bad_values_are_refused(void **state)
{
    (void)state;
    char *const *words = WORDS(
        "--size=", "--size=-1", "--size=1x", "--size=1KiBs", "--size=9223372036854775808",
        "--size=99999999T", "--count=201", "--count=-2", "--count=1.5", "--count=0x10",
        "--percent=100.1", "--percent=.", "--percent=1%%", "--percent=nan",
        "--choice=", "--choice=ms|m", "--yes=true", "--output=", "-o", "-fx", "--", "--=", "-");
    for (; *words; words++) {
        message[0] = '\0';
        assert_int_equal(PARSE(*words), 0);
        assert_true(message[0]);
    }
    PARSE("--count=201");
    assert_string_equal(message, "--count takes a whole number from -1 to 200, not '201'");
}

static void only_a_short_option_takes_the_next_word(void **state)
{
    (void)state;
    assert_int_equal(PARSE("-o", "next"), 2);
    assert_string_equal(values.output, "next");
    assert_int_equal(PARSE("-ojoined", "next"), 1);
    assert_string_equal(values.output, "joined");
    assert_int_equal(PARSE("--output", "./program"), 0);
    assert_string_equal(message, "--output needs a value: --output=FILE");
}

static void switches_choices_and_lists_are_set(void **state)
{
    (void)state;
    assert_true(PARSE("-f") && values.flag);
    assert_true(PARSE("--yes") && values.yes);
    assert_true(PARSE("--yes=no") && !values.yes);
    assert_true(PARSE("--choice=m") && values.choice == 1);
    for (int i = 0; i < OPTION_LIST_LIMIT; i++)
        assert_int_equal(PARSE("--list="), 1);
    assert_int_equal(PARSE("--list=x"), 0);
    assert_string_equal(message, "--list may be given at most 256 times");
}

static void typing_errors_get_the_nearest_name(void **state)
{
    (void)state;
    PARSE("--precent=3");
    assert_string_equal(message, "unknown option '--precent'; did you mean '--percent'?");
    PARSE("--out=x");
    assert_string_equal(message, "unknown option '--out'; did you mean '--output'?");
    PARSE("--elephant");
    assert_string_equal(message, "unknown option '--elephant'");
}

static void words_split_as_in_a_shell(void **state)
{
    (void)state;
    char text[] = " a\\ b\t--x='c \\d'\"e\\\"\\f\" '' $HOME\r\n";
    char *words[5];
    assert_int_equal(option_split_words(text, words, 5, message), 4);
    assert_string_equal(words[0], "a b");
    assert_string_equal(words[1], "--x=c \\de\"\\f");
    assert_string_equal(words[2], "");
    assert_string_equal(words[3], "$HOME");
    assert_null(words[4]);
    assert_int_equal(option_split_words((char[]){"a 'b"}, words, 5, message), -1);
    assert_int_equal(option_split_words((char[]){"a b"}, words, 2, message), -1);
}

static bool settle(struct run_options *options, char *const *words)
{
    *options = run_options_defaults;
    return run_options_parse(options, words, message) && run_options_settle(options, message);
}

static void run_options_settle_or_say_why_not(void **state)
{
    (void)state;
    static struct run_options options;
    assert_true(settle(&options, WORDS("--num-callers=50", "-q", "--time-unit=B")));
    assert_int_equal(options.trace_children, CHILDREN_AUTO);
    assert_int_equal(options.time_unit, RUN_TIME_BYTES);
    assert_true(settle(&options, WORDS("--tool=massif")));
    assert_int_equal(options.trace_children, CHILDREN_NO);
    assert_false(settle(&options, WORDS("--leak-check=full", "--tool=memcheck")));
    assert_non_null(strstr(message, "Valgrind"));
    assert_false(settle(&options, WORDS("--alignment=24")));
    assert_false(settle(&options, WORDS("--stacks=yes", "--pages-as-heap=yes")));
    assert_true(run_option_is_massifs("--alignment=32"));
    assert_false(run_option_is_massifs("--tool=massif"));
}

static void file_names_expand(void **state)
{
    (void)state;
    char *const *environment = WORDS("RANKS=9", "RANK=3");
    char name[16];
    assert_true(run_expand_name("a.%p.%q{RANK}.%n%%", 42, environment, name, sizeof name, message));
    assert_string_equal(name, "a.42.3.1%");
    for (char *const *bad =
             WORDS("a%", "%x", "%q{RAN}", "%q{RANK", "%q{}", "~/a", "sixteen-letters!");
         *bad; bad++)
        assert_false(run_expand_name(*bad, 42, environment, name, sizeof name, message));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_take_binary_and_decimal_units),
        cmocka_unit_test(percentages_round_as_strtod_does),
        cmocka_unit_test(bad_values_are_refused),
        cmocka_unit_test(only_a_short_option_takes_the_next_word),
        cmocka_unit_test(switches_choices_and_lists_are_set),
        cmocka_unit_test(typing_errors_get_the_nearest_name),
        cmocka_unit_test(words_split_as_in_a_shell),
        cmocka_unit_test(run_options_settle_or_say_why_not),
        cmocka_unit_test(file_names_expand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
