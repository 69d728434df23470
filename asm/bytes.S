/* The byte functions that compiled code calls. The program may have replaced libc's with
 * instrumented or sanitized ones, so the link points the runtime at these. */

#include "macros.h"

    .text

FUNCTION __wrap_memmove
    mov %rdi, %rax
    sub %rsi, %rax
    cmp %rdx, %rax
    jae __wrap_memcpy
    mov %rdi, %rax
1:  movzbl -1(%rsi,%rdx), %ecx
    mov %cl, -1(%rdi,%rdx)
    dec %rdx
    jnz 1b
    ret
END __wrap_memmove

FUNCTION __wrap_memcpy
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret
END __wrap_memcpy

FUNCTION __wrap_memset
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
END __wrap_memset

FUNCTION __wrap_bcmp
    jmp __wrap_memcmp
END __wrap_bcmp

FUNCTION __wrap_memcmp
    xor %eax, %eax
    xor %ecx, %ecx
    /* Skip the whole words that are equal, and then compare byte by byte. */
3:  lea 8(%rcx), %r9
    cmp %rdx, %r9
    ja 1f
    mov (%rdi,%rcx), %r8
    cmp (%rsi,%rcx), %r8
    jne 1f
    mov %r9, %rcx
    jmp 3b
1:  cmp %rdx, %rcx
    je 2f
    movzbl (%rdi,%rcx), %eax
    movzbl (%rsi,%rcx), %r8d
    inc %rcx
    sub %r8d, %eax
    jz 1b
2:  ret
END __wrap_memcmp

FUNCTION __wrap_strlen
    mov $-1, %rax
1:  inc %rax
    cmpb $0, (%rdi,%rax)
    jne 1b
    ret
END __wrap_strlen
