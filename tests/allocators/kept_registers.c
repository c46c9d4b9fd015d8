/* An allocator of its own that touches few registers, and a caller that relies on that, as a
 * compiler that sees both may. Its valloc takes more arguments than the name promises. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { GENERAL = 8, VECTORS = 32, VECTOR_BYTES = 64, MASKS = 8 };

struct registers {
    unsigned char vectors[VECTORS][VECTOR_BYTES];
    uint64_t masks[MASKS], general[GENERAL], flags;
};

static _Alignas(64) char arena[1 << 24];
char *top = arena;
struct registers before, after;

#ifdef __x86_64__
/* None of these changes a flag, or any register but rax. */
__asm__(".text; .globl malloc, free; .type malloc, @function; .type free, @function\n"
        "malloc: .cfi_startproc; mov top(%rip), %rax; lea 64(%rax, %rdi), %rax\n"
        "xchg %rax, top(%rip); ret; .cfi_endproc; .size malloc, . - malloc\n"
        "free: .cfi_startproc; .skip 5, 0x90; ret; .cfi_endproc; .size free, . - free");

#define EACH(numbers, line) ".irp n, " numbers "\n" line "\n.endr\n"
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define OTHERS "rcx,rdx,rsi,r8,r9,r10,r11"

#define CALLER(name, load, store)                                                                  \
    void name(void);                                                                               \
    __asm__(".text; .type " #name ", @function\n" #name ": .cfi_startproc\n" load                  \
            ".set at, 2112\n" EACH(                                                                \
                OTHERS,                                                                            \
                "mov before + at(%rip), %\\n; .set at, at + 8") "mov $4096, %edi; mov $127, %al; " \
                                                                "add $1, %al; stc; pushf; pop "    \
                                                                "before + 2176(%rip)\n"            \
                                                                "call malloc; pushf; pop after + " \
                                                                "2176(%rip)\n"                     \
                                                                ".set at, 2112\n" EACH(            \
                                                                    OTHERS,                        \
                                                                    "mov %\\n, after + at(%rip); " \
                                                                    ".set at, at + 8") store       \
            "ret; .cfi_endproc; .size " #name ", . - " #name)

CALLER(call_with_sse, EACH(LOW, "movdqu before + 64 * \\n(%rip), %xmm\\n"),
       EACH(LOW, "movdqu %xmm\\n, after + 64 * \\n(%rip)"));
CALLER(call_with_avx, EACH(LOW, "vmovdqu before + 64 * \\n(%rip), %ymm\\n"),
       EACH(LOW, "vmovdqu %ymm\\n, after + 64 * \\n(%rip)"));
CALLER(call_with_avx512,
       EACH(ALL, "vmovdqu64 before + 64 * \\n(%rip), %zmm\\n")
           EACH("0,1,2,3,4,5,6,7", "kmovq before + 2048 + 8 * \\n(%rip), %k\\n"),
       EACH(ALL, "vmovdqu64 %zmm\\n, after + 64 * \\n(%rip)")
           EACH("0,1,2,3,4,5,6,7", "kmovq %k\\n, after + 2048 + 8 * \\n(%rip)"));

__attribute__((noinline)) void *valloc(long size, long b, long c, long d, long e, long f, long g,
                                       long h, long i)
{
    long *block = (long *)top;
    top += size;
    *block = b + c + d + e + f + g + h + i;
    return block;
}

static int keeps_registers(void (*call)(void))
{
    for (size_t i = 0; i < sizeof before; i++)
        ((unsigned char *)&before)[i] = (unsigned char)(i * 7 + i / 251);
    after = before;
    call();
    return memcmp(&before, &after, sizeof before) == 0;
}

int main(void)
{
    void *(*volatile with_nine)(long, long, long, long, long, long, long, long, long) = valloc;
    for (int round = 0; round < 200; round++) {
        if (!keeps_registers(__builtin_cpu_supports("avx512bw") ? call_with_avx512
                             : __builtin_cpu_supports("avx")    ? call_with_avx
                                                                : call_with_sse))
            return fputs("a register has changed\n", stderr), 1;
        if (*(long *)with_nine(64, 1, 2, 3, 4, 5, 6, 7, 8) != 36)
            return fputs("an argument has changed\n", stderr), 1;
    }
    return 0;
}
#endif
