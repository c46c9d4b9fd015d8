/* What a seccomp filter would do to a call whose arguments are known, and to one whose are not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/seccomp_filter.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

/* Calls 6 and 7 kill if their first argument is 1. The number goes through scratch memory. */
static const struct sock_filter program[] = {
    LOAD(nr),
    BPF_STMT(BPF_ST, 3),
    LOAD(args),
    BPF_STMT(BPF_MISC | BPF_TAX, 0),
    BPF_STMT(BPF_LD | BPF_MEM, 3),
    BPF_STMT(BPF_ALU | BPF_OR | BPF_K, 1),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 0, 3),
    BPF_STMT(BPF_MISC | BPF_TXA, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 5),
};

enum { LENGTH = sizeof program / sizeof *program };

static void known_arguments_decide(void **state)
{
    (void)state;
    struct seccomp_data call = {.nr = 6, .args = {1}};
    assert_int_equal(seccomp_filter_run(program, LENGTH, &call), SECCOMP_RET_KILL_PROCESS);
    call.args[0] = 2;
    assert_int_equal(seccomp_filter_run(program, LENGTH, &call), SECCOMP_RET_ERRNO);
    assert_int_equal(seccomp_filter_run(program, LENGTH - 1, &call), SECCOMP_RET_KILL_THREAD);
}

static void unknown_arguments_take_both_ways(void **state)
{
    (void)state;
    struct seccomp_machine scratch[LENGTH];
    for (int number = 0; number < 10; number++)
        assert_int_equal(seccomp_filter_may_kill(program, LENGTH, number, scratch),
                         number / 2 == 3);
    assert_true(seccomp_filter_may_kill(program, LENGTH - 1, 0, scratch));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(known_arguments_decide),
                                       cmocka_unit_test(unknown_arguments_take_both_ways)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
