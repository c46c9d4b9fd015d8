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

/* Takes the names outermost first; "" is a frame without one. */
static bool is_ignored(const char *const *names)
{
    struct profile *profile = profile_new();
    array_push(&profile->settings.alloc_fns, "wrapper");
    array_push(&profile->settings.ignore_fns, "noise");
    uint32_t id = 0;
    for (; names[id]; id++) {
        array_push(&profile->locations, (struct location){.function = names[id]});
        array_push(&profile->frames,
                   (struct frame){.first_location = id, .location_count = *names[id] != '\0'});
        array_push(&profile->stacks, (struct stack){.caller = id, .frame = id});
    }
    array_push(&profile->sites, (struct site){.stack = id});
    bool *flags = profile_ignored_sites(profile);
    bool ignored = flags[0];
    free(flags);
    profile_free(profile);
    return ignored;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void only_the_first_named_caller_of_the_allocator_is_ignored(void **state)
{
    (void)state;
    assert_true(is_ignored(NAMES("main", "noise")));
    assert_true(is_ignored(NAMES("main", "noise", "wrapper", "operator new(unsigned long)")));
    assert_true(is_ignored(NAMES("main", "noise", "")));
    assert_false(is_ignored(NAMES("main", "noise", "strdup")));
    assert_false(is_ignored(NAMES("main", "noise", "operator new(unsigned long, Arena&)")));
    assert_false(is_ignored(NAMES("")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_whole_names_bare_names_and_wildcards),
        cmocka_unit_test(only_the_first_named_caller_of_the_allocator_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
