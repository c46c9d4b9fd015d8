#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "analyzer/blame/library_code.h"
#include "analyzer/blame/short_name.h"
#include "tests/unit/between.h"

static const struct {
    const char *name, *shortened;
    bool is_library;
} cases[] = {
    {"main", "main", false},
    {"parse.constprop.0", "parse", false},
    {"Cache::put(int, char const*) const [clone .cold]", "Cache::put", false},
    {"(anonymous namespace)::load[abi:cxx11](void (*)(int))", "load", false},
    {"std::vector<int, std::allocator<int> > build<int>(int)", "build<int>", false},
    {"void std::vector<A, std::allocator<A> >::_M_realloc_insert<A>(A&&)",
     "std::vector<>::_M_realloc_insert<A>", true},
    {"decltype (a->b) get<long>(long)", "get<long>", false},
    {"main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()", false},
    {"Out& operator<< <Matrix<double, 3, 3> >(Out&, int)", "operator<<<>", false},
    {"std::string std::operator+<char, std::allocator<char> >(std::string&&, char const*)",
     "std::operator+<>", true},
    {"bool operator><Matrix<double, 3, 3> >(int, int)", "operator><>", false},
    {"auto operator<=><Matrix<double, 3, 3> >(int, int)", "operator<=><>", false},
    {"Box& Box::operator<<=<Matrix<double, 3, 3> >(int)", "Box::operator<<=<>", false},
    {"Box::operator unsigned long() const", "Box::operator unsigned long", false},
    {"Box::operator<(Box const&) &&", "Box::operator<", false},
    {"operator new[](unsigned long, std::nothrow_t const&)", "operator new[]", true},
    {"cooperator(int)", "cooperator", false},
    {"core::load(int)", "core::load", false},
    {"alloc::raw_vec::finish_grow::h0123456789abcdef", "alloc::raw_vec::finish_grow", true},
    {"<alloc::vec::Vec<T> as core::clone::Clone>::clone", "alloc::vec::Vec<T>::clone", true},
    {"<T as alloc::string::ToString>::to_string", "T::to_string", true},
    {"<app::Row as core::clone::Clone>::clone", "app::Row::clone", false},
    {"<alloc::string::String as app::Load>::load", "alloc::string::String::load", false},
    {"main.(*Server).run", "main.(*Server).run", false},
    {"strdup@@GLIBC_2.2.5", "strdup", true},
    {"__gnat_malloc", "__gnat_malloc", true},
    {"xmalloc", "xmalloc", true},
    {"__solver_MOD_setup", "__solver_MOD_setup", false},
    {"never (closed <", "never (closed <", false},
};

static void names_are_shortened_and_judged(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *shortened = short_name(cases[i].name);
        assert_string_equal(shortened, cases[i].shortened);
        struct function function = {.name = (char *)cases[i].name};
        if (is_library_function(&function, shortened) != cases[i].is_library)
            fail_msg("%s is misjudged", cases[i].name);
        free(shortened);
    }
}

static void no_piece_of_a_name_grows_or_vanishes(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (const char *start = cases[i].name; *start; start++) {
            for (size_t length = 1; length <= strlen(start); length++) {
                char *piece = xstrndup(start, length);
                char *shortened = short_name(piece);
                assert_between(strlen(shortened), 1, length);
                free(shortened);
                free(piece);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_shortened_and_judged),
        cmocka_unit_test(no_piece_of_a_name_grows_or_vanishes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
