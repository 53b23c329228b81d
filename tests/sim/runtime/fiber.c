#include "fiber.h"

#include <string.h>

/* A suspended stack holds the callee-saved registers, among them the address to resume at. */
#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RESUME_WORD = 6 };
__asm__(".pushsection .text\n"
        ".globl simulator_switch\n"
        "simulator_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RESUME_WORD = 1 };
__asm__(".pushsection .text\n"
        ".globl simulator_switch\n"
        "simulator_switch:\n"
        "stp x29, x30, [sp, -160]!\n"
        "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]\n"
        "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]; stp d8, d9, [sp, 96]\n"
        "stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov x2, sp; str x2, [x0]; mov sp, x1\n"
        "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]\n"
        "ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]; ldp d8, d9, [sp, 96]\n"
        "ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]\n"
        "ldp x29, x2, [sp], 160\n"
        "mov x30, xzr; ret x2\n"
        ".popsection");
#else
#error "The simulator runs on x86-64 and AArch64"
#endif

void *simulator_new_fiber(void *stack_top, void (*entry)(void))
{
    void **frame = (void **)stack_top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    memcpy(&frame[RESUME_WORD], &entry, sizeof entry);
    return frame;
}
