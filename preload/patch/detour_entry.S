/* Where a patched function's stub leads, having made a frame and pushed its struct detour.
 *
 * A compiler that sees both a function and its caller may keep values in registers that the function
 * happens to leave alone, and may leave the stack unaligned. So all of them are saved. */
    .text
    .globl detour_entry
    .hidden detour_entry
    .type detour_entry, %function
#ifdef __x86_64__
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
    sub $256, %rsp
    and $-16, %rsp
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\number, 16 * \number(%rsp)
    .endr
    mov -8(%rbp), %rdi
    mov %rbp, %rdx
    call detour_taken
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16 * \number(%rsp), %xmm\number
    .endr
    lea -80(%rbp), %rsp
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
