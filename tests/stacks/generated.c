/* Allocates through code that it has made itself, and has given no unwind tables: `outer` calls
 * `inner`, and both keep a frame pointer. The others do not.
 *
 * It prints its id and the two addresses, and ends when its input does. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void *allocator(size_t size);
typedef void *trampoline(size_t size, allocator *allocate, void *operand);

enum { OUTER = 0, INNER = 64, FRAMELESS = 128, SCRAMBLING = 192 };

static unsigned char *code;
static void *volatile kept;

#if defined(__x86_64__)
#define ENTER "\x55\x48\x89\xE5" /* push %rbp; mov %rsp, %rbp */
#define LEAVE "\x5D\xC3"         /* pop %rbp; ret */
#define CALL_ALLOCATE "\xFF\xD6" /* call *%rsi */
#define CALL_OPERAND "\xFF\xD2"  /* call *%rdx */
static const char outer[] = ENTER CALL_OPERAND LEAVE, inner[] = ENTER CALL_ALLOCATE LEAVE;
static const char frameless[] = "\x55" CALL_ALLOCATE LEAVE;
static const char scrambling[] = "\x55\x48\x89\xD5" CALL_ALLOCATE LEAVE; /* mov %rdx, %rbp */
#else
static const char outer[] = "", inner[] = "", frameless[] = "", scrambling[] = "";
#endif

__attribute__((noinline)) static void through_frames(void)
{
    kept = ((trampoline *)(code + OUTER))(1001, malloc, code + INNER);
}

__attribute__((noinline)) static void through_no_frame(void)
{
    kept = ((trampoline *)(code + FRAMELESS))(2002, malloc, NULL);
}

__attribute__((noinline)) static void through_junk(void)
{
    uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)code + 1}, data[2] = {0, (uintptr_t)&kept};
    const uintptr_t junk[] = {0,
                              1,
                              4096,
                              (uintptr_t)loop,
                              (uintptr_t)data,
                              (uintptr_t)loop + 3,
                              (uintptr_t)loop + (1 << 18),
                              UINTPTR_MAX - 7};
    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++)
        kept = ((trampoline *)(code + SCRAMBLING))(3003, malloc, (void *)junk[i]);
}

int main(void)
{
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code + OUTER, outer, sizeof outer);
    memcpy(code + INNER, inner, sizeof inner);
    memcpy(code + FRAMELESS, frameless, sizeof frameless);
    memcpy(code + SCRAMBLING, scrambling, sizeof scrambling);
    if (mprotect(code, 4096, PROT_READ | PROT_EXEC) != 0)
        return 1;
    for (int i = 0; i < 10; i++) {
        through_frames();
        through_no_frame();
        through_junk();
    }
    printf("%d\n%p %p\n", getpid(), (void *)(code + OUTER), (void *)(code + INNER));
    fflush(stdout);
    while (getchar() != EOF) {
        through_frames();
        puts("called");
        fflush(stdout);
    }
    return 0;
}
