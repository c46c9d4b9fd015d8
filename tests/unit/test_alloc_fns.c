#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "analyzer/model/alloc_fns.h"

static const struct {
    const char *pattern, *name;
    bool matches;
} cases[] = {
    {"xmalloc", "xmalloc", true},
    {"malloc", "xmalloc", false},
    {"xmalloc", "xmalloc_array", false},
    {"xmalloc", "xmalloc.constprop.0", true},
    {"fopen", "fopen@@GLIBC_2.2.5", true},
    {"Pool::get(unsigned long)", "Pool::get(unsigned long)", true},
    {"Pool::get", "Pool::get(void (*)(int)) const", true},
    {"Pool::get", "Pool::get(int) [clone .cold]", true},
    {"Pool::get", "Pool::get(int)::{lambda()#1}::operator()() const", false},
    {"Pool::name", "Pool::name[abi:cxx11]()", true},
    {"get", "Pool::get(int)", false},
    {"make", "std::pair<int, int>* make<int>(int)", true},
    {"make<int>", "int* make<int>(int)", true},
    {"operator new[]", "operator new[](unsigned long, Arena&)", true},
    {"Maker::operator()", "Maker::operator()(int)", true},
    {"(anonymous namespace)::get", "(anonymous namespace)::get(int)", true},
    {"copy(char*)", "copy(char*)", true},
    {"copy(char*)", "copy(char**)", false},
    {"copy(char*)", "copy(char const*)", false},
    {"copy(*)", "copy(char const*)", true},
    {"*alloc", "xrealloc", true},
    {"*::get", "Pool::get(int)", true},
    {"std::vector<*>::*", "void std::vector<int>::_M_realloc_insert<int>(int&&)", true},
    {"x?alloc", "xmalloc", true},
    {"[xy]*", "xmalloc", false},
    {"", "xmalloc", false},
};

static void patterns_match_whole_names_bare_names_and_wildcards(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (function_name_matches(cases[i].pattern, cases[i].name) != cases[i].matches)
            fail_msg("wrong answer for '%s' and '%s'", cases[i].pattern, cases[i].name);
}

static void inlined_functions_are_ignored_but_are_no_allocation_functions(void **state)
{
    (void)state;
    struct profile *profile = profile_new();
    struct settings *settings = &profile->settings;
    array_push(&settings->alloc_fns, "wrapper");
    array_push(&settings->ignore_fns, "other");
    array_push(&settings->ignore_fns, "Audio::noise");
    const struct location calls[] = {{.function = "noise", .qualified = "Audio::noise"},
                                     {.function = "wrapper"},
                                     {.function = "operator new(unsigned long, Arena&)"}};
    assert_true(judge_locations(settings, calls, 2).is_alloc_fn);
    assert_false(judge_locations(settings, calls, 3).is_alloc_fn);
    assert_int_equal(judge_locations(settings, calls, 3).ignored_by, verdict_bit(1));
    assert_false(judge_locations(settings, calls, 0).is_named);
    settings->read_inline_info = false;
    assert_int_equal(judge_locations(settings, calls, 3).ignored_by, 0);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_whole_names_bare_names_and_wildcards),
        cmocka_unit_test(inlined_functions_are_ignored_but_are_no_allocation_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
