/* The hook of vfork; see children.c. Nothing may be kept on the stack across the real call. */
    .text
    .globl vfork
    .type vfork, %function
vfork:
    .cfi_startproc
#if defined(__x86_64__)
    mov (%rsp), %rdi
    push %rdi
    .cfi_adjust_cfa_offset 8
    call vfork_begin
    .cfi_undefined rip
    call *%rax
    mov %rax, (%rsp)
    mov %eax, %edi
    call vfork_end
    mov %rax, 8(%rsp)
    .cfi_restore rip
    pop %rax
    .cfi_adjust_cfa_offset -8
    ret
#else
    mov x0, x30
    .cfi_undefined x30
    bl vfork_begin
    blr x0
    str x0, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    bl vfork_end
    mov x30, x0
    .cfi_restore x30
    ldr x0, [sp], 16
    .cfi_adjust_cfa_offset -16
    ret
#endif
    .cfi_endproc
    .size vfork, . - vfork

    .section .note.GNU-stack, "", %progbits
