/* Embeds the file FATBIN as `const unsigned char SYMBOL[]`. The build defines both, once a .cu file. */

    .section .rodata
    .balign 16
    .globl SYMBOL
    .hidden SYMBOL
    .type SYMBOL, %object
SYMBOL:
    .incbin FATBIN
    .size SYMBOL, . - SYMBOL

    .section .note.GNU-stack, "", %progbits
