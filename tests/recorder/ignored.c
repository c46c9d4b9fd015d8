/* Blocks that pass between a function that --ignore-fn names and ones that count. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "massline.h"

#define APART __attribute__((noinline))

enum { MIB = 1 << 20 };

static void *volatile kept[4];

APART static void noise(int slot, size_t size)
{
    kept[slot] = realloc(kept[slot], size);
}

APART static void work(int slot, size_t size)
{
    kept[slot] = realloc(kept[slot], size);
}

APART static void noisy_mapping(void)
{
    kept[0] = mmap(NULL, 512 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void drop(int slot)
{
    free(kept[slot]);
    kept[slot] = NULL;
}

static void hide_the_peak(void)
{
    noise(0, 64 * MIB);
    drop(0);
    for (int i = 0; i < 2000; i++) {
        work(1, i == 1234 ? 8 * MIB : 4000);
        drop(1);
    }
}

static void resize_across(void)
{
    work(0, 1000);
    noise(0, 50000);
    noise(1, 300);
    work(1, 70000);
    work(2, 20);
    drop(2);
    drop(1);
    drop(0);
}

static void churn(void)
{
    for (int i = 0; i < 20000; i++) {
        noise(0, 4000);
        work(1, 1000);
        kept[0] = kept[1] = NULL;
    }
}

/* Counted blocks hang from ignored ones, small and large, and from bytes that `noise` added. */
APART static void hang_from_ignored(void)
{
    static const size_t sizes[] = {40, 3000, 70000, 4 * MIB};
    for (size_t i = 0; i < 4; i++) {
        noise(0, sizes[i]);
        work(1, 100);
        ((void **)kept[0])[sizes[i] / sizeof(void *) - 1] = kept[1];
        kept[0] = kept[1] = NULL;
    }
    work(2, 16);
    noise(2, 800);
    work(1, 100);
    ((void **)kept[2])[99] = kept[1];
    kept[1] = NULL;
    work(1, 77);
    kept[1] = NULL;
}

APART static void scrub_stack(void)
{
    char stack[1 << 16];
    explicit_bzero(stack, sizeof stack);
}

APART static void noisy_piece(char *at, size_t size)
{
    massline_pool_alloc((const void *)&kept[0], at, size);
    __asm__ volatile("");
}

APART static void counted_piece(char *at, size_t size)
{
    massline_pool_alloc((const void *)&kept[1], at, size);
    __asm__ volatile("");
}

static void carve(void)
{
    work(0, 10000);
    noisy_piece(kept[0], 3000);
    counted_piece(kept[0], 200); /* Inside an ignored piece. */
    noisy_piece((char *)kept[0] + 5000, 1000);
    massline_pool_free((const void *)&kept[0], (char *)kept[0] + 5000);
    for (int slot = 1; slot <= 2; slot++) {
        noise(slot, 50000);
        counted_piece(kept[slot], 30);
    }
    drop(2); /* Its piece ends with it. */
}

static void enter_sandbox(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) != 0)
        exit(2);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "sandbox") == 0)
        enter_sandbox();
    if (strcmp(scene, "mapping") == 0)
        noisy_mapping();
    else if (strcmp(scene, "hidden") == 0)
        hide_the_peak();
    else if (strcmp(scene, "churn") == 0)
        churn();
    else if (strcmp(scene, "leaks") == 0)
        hang_from_ignored(), scrub_stack();
    else if (strcmp(scene, "pools") == 0)
        carve();
    else
        resize_across();
    return waitpid(-1, NULL, __WALL | WNOHANG) != -1;
}
