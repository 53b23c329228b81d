/* Taps of up to 5 x 5 from one type to the same. The tile stays in that type, the loops are unrolled, and
 * each tap is an operand from constant memory. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH

#include "cuda/kernels/filter_floats.cuh"
#include "cuda/kernels/filter_integers.cuh"
#include "cuda/kernels/fp64.cuh"

template <unsigned Size, unsigned Side>
DEVICE unsigned make_patch_of(gpucore_type type, const small_taps &taps,
                              const patch_source<Size, Side> &source,
                              typename patch_source<Size, Side>::line *results)
{
    if constexpr (Size == 1) {
        return make_patch(byte_patch{taps}, source, results);
    } else {
        if constexpr (Size == 2) {
            if (type == GPUCORE_F16)
                return make_patch(half_patch<GPUCORE_F16>(taps, source), source, results);
            if (type == GPUCORE_BF16)
                return make_patch(half_patch<GPUCORE_BF16>(taps, source), source, results);
        }
        if constexpr (Size == 4) {
            if (type == GPUCORE_F32) {
                if (!FP64_IS_FAST && taps.prefers_floats) {
                    /* One output is cheaper in the queue of doubts than a second try of the warp's all. */
                    const unsigned undecided = make_close_patch(taps.floats, source, results);
                    if (set_bits(undecided) <= 1)
                        return undecided;
                } else if (bounded_patch::is_promising(source) &&
                           !make_patch(bounded_patch{taps}, source, results)) {
                    return 0;
                }
                asm volatile("" : : : "memory"); /* or the first try would hold its values for the second */
                return make_patch(enclosed_patch{taps}, source, results);
            }
        }
        if constexpr (Size == 8 && Side < SMALL_SIDE) {
            if (type == GPUCORE_F64)
                return make_close_patch(taps.doubles, source, results);
        }
        return make_patch(whole_patch<Size>{taps}, source, results);
    }
}

/* Serves the sides from Least to Most. Lines of a whole tile go straight to an aligned out; others gather in
 * the room first. */
template <unsigned Size, unsigned Least, unsigned Most>
DEVICE void filter_small(const filter_arguments &arguments)
{
    using source = patch_source<Size, Least>;
    constexpr unsigned LINE_BYTES = PATCH_LINE_BYTES(Size);
    constexpr unsigned TURNS = SMALL_TILE_BYTES / (FILTER_THREADS * PATCH_ROWS * LINE_BYTES);
    __shared__ doubts undecided;
    const gpucore_filter_job &job = arguments.job;
    const filter_tiling &tiling = arguments.tiling;
    const filter_tile tile(tiling);
    const unsigned side = Least == Most ? Least : arguments.small.side;
    undecided.clear();
    await_earlier_kernels();
    load_tile<Size>(arguments, tile, side / 2);

    const char *held = dynamic_shared<char>() + CHUNK_BYTES;
    char *room = dynamic_shared<char>() + tiling.held_bytes;
    const bool straight = rows_are_aligned(job.out, 0, Size, LINE_BYTES) && tile.rows % PATCH_ROWS == 0 &&
                          tile.cols % source::COLS == 0;
    uint64_t marks = 0;
#pragma unroll 1
    for (unsigned turn = 0; turn < TURNS; turn++) {
        const tile_spot patch = spot_of(turn * FILTER_THREADS + threadIdx.x, tiling.patches_across);
        const unsigned row = patch.row * PATCH_ROWS, offset = patch.col * LINE_BYTES;
        if (row >= tile.rows || offset >= tile.cols * Size)
            continue;
        typename source::line results[PATCH_ROWS] = {};
        const char *top = held + row * tiling.held_pitch + offset;
        const uint64_t own =
            side == Least
                ? make_patch_of<Size, Least>(job.x.type, arguments.small, {top, tiling.held_pitch}, results)
                : make_patch_of<Size, Most>(job.x.type, arguments.small, {top, tiling.held_pitch}, results);
        marks |= own << turn * doubts::MARKS_A_PATCH;
        if (straight) {
            char *address = static_cast<char *>(job.out.data) + (tile.row + row) * job.out.row_stride_bytes +
                            tile.col * Size + offset;
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++, address += job.out.row_stride_bytes)
                results[line].store_aligned(address);
        } else {
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++)
                results[line].store_aligned(room + (row + line) * tiling.result_pitch + offset);
        }
    }
    if (!straight) {
        __syncthreads();
        store_tile<Size>(arguments, tile, room);
    }
    const char *first =
        held + (side - narrow(job.taps.rows)) / 2 * tiling.held_pitch - job.taps.cols / 2 * Size;
    const gpucore_type type = Size == 8 ? GPUCORE_F64 : job.x.type; /* integers of 8 bytes leave no doubts */
    undecided.settle<PATCH_ROWS, source::COLS>(arguments, held_windows<Size, Most>{first, type, job.weights},
                                               marks);
}

#endif
