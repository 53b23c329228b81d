/* The kernels of reductions for one instruction set. */
#include "cpu/kernels/reduce_lanes.h"

const reduce_kernels ISA_SYMBOL(gpucore_reduce_kernels) = {
    .few = ISA_SYMBOL(gpucore_reduce_few),
    .sum_floats = ISA_SYMBOL(gpucore_reduce_sum_floats),
    .sum_integers = ISA_SYMBOL(gpucore_reduce_sum_integers),
    .sum_moments = ISA_SYMBOL(gpucore_reduce_sum_moments),
    .tally_along = ISA_SYMBOL(gpucore_reduce_tally_along),
    .sum_bundle = ISA_SYMBOL(gpucore_reduce_sum_bundle),
    .extremes_bundle = ISA_SYMBOL(gpucore_reduce_extremes_bundle),
    .tally_across = ISA_SYMBOL(gpucore_reduce_tally_across),
    .sum_across = ISA_SYMBOL(gpucore_reduce_sum_across),
    .add_floats = ISA_SYMBOL(gpucore_reduce_add_floats),
    .add_long_products = ISA_SYMBOL(gpucore_reduce_add_long_products),
    .add_digits = ISA_SYMBOL(gpucore_reduce_add_digits),
    .empty_digits = ISA_SYMBOL(gpucore_reduce_empty_digits),
    .add_span_digits = ISA_SYMBOL(gpucore_reduce_add_span_digits),
    .estimate_digits = ISA_SYMBOL(gpucore_reduce_estimate_digits),
    .shift_span = ISA_SYMBOL(gpucore_reduce_shift_span),
    .stack = ISA_SYMBOL(gpucore_reduce_stack),
    .read_offsets = ISA_SYMBOL(gpucore_reduce_read_offsets),
    .arrange = ISA_SYMBOL(gpucore_reduce_arrange),
    .finish = ISA_SYMBOL(gpucore_reduce_finish)};
