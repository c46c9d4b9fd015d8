/* Speaks to LeakSanitizer, if that is there. Each scenario's blocks have sizes of their own. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "massline.h"

#define WEAK __attribute__((weak))
#define APART __attribute__((noinline))

WEAK void __lsan_ignore_object(const void *);
WEAK void __lsan_disable(void);
WEAK void __lsan_enable(void);
WEAK void __lsan_register_root_region(const void *, size_t);
WEAK void __lsan_unregister_root_region(const void *, size_t);
WEAK void __lsan_do_leak_check(void);
WEAK int __lsan_do_recoverable_leak_check(void);

static void *volatile sink;
static int is_off;

int __lsan_is_turned_off(void)
{
    return is_off;
}

const char *__lsan_default_suppressions(void)
{
    return "# Known.\n  leak:known_leak\r\nleak:nothing";
}

APART static void *lose(void *size)
{
    sink = calloc(1, (size_t)size);
    sink = NULL;
    return NULL;
}

APART static void known_leak(void)
{
    sink = calloc(1, 1000);
}

APART static void wipe_stack(void)
{
    volatile char bytes[30000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 0;
    sink = NULL;
}

APART static void ignore(void)
{
    for (size_t size = 0; size < 1 << 20; size = size * 3 + 8) {
        char *block = calloc(1, size);
        if (size)
            *(void *volatile *)block = calloc(1, 5);
        __lsan_ignore_object(block + size / 2);
    }
    __lsan_ignore_object((const void *)&sink);
    __lsan_ignore_object(NULL);
    sink = malloc(21);
    __lsan_ignore_object(sink);
    __lsan_ignore_object(sink);
    free(sink);
    sink = malloc(21); /* At the same address, but not ignored. */
}

APART static void disable(void)
{
    pthread_t thread;
    __lsan_disable();
    __lsan_disable();
    __lsan_enable();
    for (int i = 0; i < 10; i++)
        lose((void *)300);
    pthread_create(&thread, NULL, lose, (void *)31);
    pthread_join(thread, NULL);
    __lsan_enable();
    lose((void *)32);
}

/* Neither pair of calls nests in the other. */
APART static void overlap(void)
{
    massline_enter_region("first");
    __lsan_disable();
    massline_leave_region();
    lose((void *)300);
    massline_enter_region("second");
    lose((void *)400);
    __lsan_enable();
    lose((void *)61);
    massline_leave_region();
    lose((void *)62);
}

APART static void regions(void)
{
    void *volatile *table = calloc(4, sizeof *table);
    for (int i = 0; i < 3; i++)
        table[i] = calloc(1, 100 << i);
    __lsan_register_root_region((void *)table, 8);
    __lsan_register_root_region((void *)table, 8);
    __lsan_register_root_region((void *)table, 24);
    __lsan_unregister_root_region((void *)table, 8);
    __lsan_unregister_root_region((void *)table, 24);
}

APART static void recoverable(void)
{
    known_leak();
    wipe_stack();
    printf("%d", __lsan_do_recoverable_leak_check());
    static volatile uintptr_t hidden;
    hidden = ~(uintptr_t)calloc(1, 41);
    wipe_stack();
    printf("%d", __lsan_do_recoverable_leak_check());
    free((void *)~hidden);
    printf("%d", __lsan_do_recoverable_leak_check());
}

APART static void early(void)
{
    static void *volatile kept;
    kept = malloc(53);
    lose((void *)51);
    wipe_stack();
    __lsan_do_leak_check();
    free(kept);
    lose((void *)52);
    __lsan_do_leak_check();
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    if (strcmp(scenario, "probe") == 0)
        printf("%d%d%d", !!__lsan_ignore_object, !!__lsan_do_leak_check,
               !!dlsym(RTLD_DEFAULT, "__lsan_register_root_region"));
    if (strcmp(scenario, "rules") == 0)
        known_leak(), lose((void *)11);
    if (strcmp(scenario, "off") == 0)
        lose((void *)12), is_off = 1;
    if (strcmp(scenario, "ignore") == 0)
        ignore();
    if (strcmp(scenario, "disable") == 0)
        disable();
    if (strcmp(scenario, "overlap") == 0)
        overlap();
    if (strcmp(scenario, "regions") == 0)
        regions();
    if (strcmp(scenario, "recoverable") == 0)
        recoverable();
    if (strcmp(scenario, "early") == 0)
        early();
    wipe_stack();
    return 0;
}
