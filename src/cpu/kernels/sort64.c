/* Quicksort of 64-bit words. */
#define WORD_BITS 64
#include "cpu/kernels/sort_tmpl.h"

const sort_kernels ISA_SYMBOL(gpucore_sort64) = {sort_words, partition_words, encode_words, decode_words,
                                                 copy_if_sorted};
