/* For programs that act out one of several scenarios, named by their first argument. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define NOINLINE __attribute__((noinline))

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            _exit(99);                                                                             \
        }                                                                                          \
    } while (0)

/* Keeps the compiler from removing an allocation, or making a tail call of it. */
static inline __attribute__((always_inline)) void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

/* Defines a function that allocates, so that a test can find its blocks by that name. */
#define ALLOCATOR(name)                                                                            \
    NOINLINE static void *name(size_t size)                                                        \
    {                                                                                              \
        __asm__ volatile("" : : "r"(#name)); /* No two are alike, so none are merged. */           \
        return keep(malloc(size));                                                                 \
    }

/* Prints the process's id, without stdio's buffer. */
static inline void announce(void)
{
    char line[16];
    int length = snprintf(line, sizeof line, "%d\n", (int)getpid());
    CHECK(write(STDOUT_FILENO, line, (size_t)length) == length);
}

static inline void wait_for_end_of_input(void)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0;)
        continue;
}

struct scenario {
    const char *name;
    void (*act)(char **arguments);
};

#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, name                                                                                \
    }

#define SCENARIOS(...)                                                                             \
    int main(int count, char **words)                                                              \
    {                                                                                              \
        static const struct scenario scenarios[] = {__VA_ARGS__};                                  \
        for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {           \
            if (strcmp(words[1], scenarios[i].name) == 0) {                                        \
                scenarios[i].act(words + 2);                                                       \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 2;                                                                                  \
    }
