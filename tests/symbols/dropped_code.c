/* With --gc-sections the linker drops never_called, whose lines then cover all low addresses. */
#include <stdlib.h>

#define FOUR(code) code code code code

volatile int sink;

__attribute__((always_inline)) static inline void on_two_lines(void)
{
    sink = 1;
    sink = 2;
}

void never_called(void) /* NOLINT(readability-function-size) */
{
    FOUR(FOUR(FOUR(FOUR(FOUR(on_two_lines();)))))
}

void *load_table(void)
{
    void *volatile table = malloc(1 << 20); /* load_table allocates */
    return table;
}

int main(void)
{
    return !load_table(); /* main calls */
}
