/* Cuts the operands of a sweep into pieces of whole rows, or of part of one row. */
#ifndef GPUCORE_CORE_CUTTER_H
#define GPUCORE_CORE_CUTTER_H

#include "core/call.h"

typedef struct gpucore_cutter {
    const gpucore_sweep *sweep;
    size_t rows, cols;
    size_t element_bytes; /* of the operands that count, at one position */
    size_t row, col;      /* where the next piece starts */
} gpucore_cutter;

/* `operands` stand for the sweep's. Those out of reach count towards a piece's size, or else all. */
gpucore_cutter gpucore_start_cutting(const gpucore_sweep *sweep, const gpucore_operand *operands,
                                     bool all_count);

size_t gpucore_bytes_to_cut(const gpucore_cutter *cut);

/* The next piece, of at most `bytes` unless no cut is that small. Its operands are put in `windows`. */
gpucore_piece gpucore_cut_piece(gpucore_cutter *cut, const gpucore_operand *operands, size_t bytes,
                                gpucore_operand *windows);

/* Enough pieces for the steps to overlap, unless that would leave threads idle. */
size_t gpucore_choose_piece_bytes(const gpucore_call *call, size_t total, size_t gpus);

#endif
