/* Where a patched function's stub leads, having made a frame and pushed its struct detour.
 *
 * A compiler that sees both a function and its caller may keep values in registers that the function
 * happens to leave alone, and may leave the stack unaligned. So the general registers and the flags
 * are saved, and where the detour has room for them, the vector and mask registers at full width. */
#define DETOUR_STATE_BYTES 16
#define DETOUR_STATE_MASK 24
#define XSAVE_HEADER 512

    .text
    .globl detour_entry
    .hidden detour_entry
    .type detour_entry, %function
#ifdef __x86_64__
/* A processor with no xsave has the mask 0. */
    .macro move_state with_xsave, without
    mov DETOUR_STATE_MASK(%rdi), %eax
    xor %edx, %edx
    test %eax, %eax
    jz 8f
    \with_xsave (%rsp)
    jmp 9f
8:  \without (%rsp)
9:
    .endm

detour_entry:
    .cfi_startproc
    .cfi_personality 0x1b, detour_unwound
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
    endbr64
    .irp register, rax, r11, r10, r9, r8, rcx, rdx, rsi, rdi
    push %\register
    .endr
    mov %rsp, %rsi
    lahf
    seto %al
    push %rax
    mov -8(%rbp), %rdi
    sub DETOUR_STATE_BYTES(%rdi), %rsp
    and $-64, %rsp
    cmpq $0, DETOUR_STATE_BYTES(%rdi)
    je 1f
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
    movq $0, XSAVE_HEADER + 8 * \word(%rsp)
    .endr
    move_state xsave64, fxsave64
1:  mov %rbp, %rdx
    call detour_taken
    mov -8(%rbp), %rdi
    cmpq $0, DETOUR_STATE_BYTES(%rdi)
    je 2f
    move_state xrstor64, fxrstor64
2:  lea -88(%rbp), %rsp
    pop %rax
    add $127, %al /* Overflows just if seto gave 1. */
    sahf
    .irp register, rdi, rsi, rdx, rcx, r8, r9, r10, r11, rax
    pop %\register
    .endr
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
    .cfi_endproc
#else
/* The command plans no patches for other processors. */
detour_entry:
    brk #0
#endif
    .size detour_entry, . - detour_entry

    .section .note.GNU-stack, "", %progbits
