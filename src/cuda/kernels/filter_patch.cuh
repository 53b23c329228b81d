/*
 * The outputs that a thread makes at a time under small taps. A kind of patch supplies the arithmetic:
 *
 *     sum start(bits)           the sum of an output, whose place holds `bits` so far
 *     value widen(row, i)       element i of a row of the source
 *     add(&sum, i, j, value)    the term of tap (i, j)
 *     round(sums, &results)     a line; returns a bit for each output that it leaves undecided
 */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_PATCH_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_PATCH_CUH

#include "cuda/kernels/filter_settle.cuh"

/* The held elements under a patch and its halo. */
template <unsigned Size, unsigned Side>
struct patch_source {
    static constexpr unsigned SIDE = Side, COLS = PATCH_LINE_BYTES(Size) / Size, SPAN = COLS + Side - 1;
    static constexpr unsigned MARGIN = Size == 1 ? 4 : 2;
    using line = pack<Size, COLS>;
    using row = pack<Size, COLS + 2 * MARGIN>;
    const char *top; /* above the patch's first output */
    unsigned pitch;

    /* The element under tap column j of output k is at FIRST + j + k. */
    static constexpr unsigned FIRST = MARGIN - Side / 2;

    DEVICE row read(unsigned i) const
    {
        pack<Size, MARGIN> before, after;
        line own;
        before.load_aligned(top + i * pitch - before.BYTES);
        own.load_aligned(top + i * pitch);
        after.load_aligned(top + i * pitch + own.BYTES);
        row all;
        memcpy(all.word, before.word, before.BYTES);
        memcpy(all.word + before.WORDS, own.word, own.BYTES);
        memcpy(all.word + before.WORDS + own.WORDS, after.word, after.BYTES);
        return all;
    }
};

/* Returns a bit for each undecided output, row by row. */
template <class Patch, class Source>
DEVICE unsigned make_patch(Patch patch, const Source &source, typename Source::line *results)
{
    constexpr unsigned SIDE = Source::SIDE, COLS = Source::COLS;
    typename Patch::sum sums[PATCH_ROWS][COLS];
    unsigned undecided = 0;
#pragma unroll
    for (unsigned i = 0; i < PATCH_ROWS + SIDE - 1; i++) {
        const typename Source::row row = source.read(i);
        decltype(patch.widen(row, 0)) values[Source::SPAN];
#pragma unroll
        for (unsigned j = 0; j < Source::SPAN; j++)
            values[j] = patch.widen(row, Source::FIRST + j);
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            if (i < PATCH_ROWS)
                sums[i][k] = patch.start(results[i].get(k));
#pragma unroll
        for (unsigned line = i < SIDE ? 0 : i + 1 - SIDE; line <= i && line < PATCH_ROWS; line++)
#pragma unroll
            for (unsigned j = 0; j < SIDE; j++)
#pragma unroll
                for (unsigned k = 0; k < COLS; k++)
                    patch.add(&sums[line][k], i - line, j, values[j + k]);
        const unsigned complete = i + 1 - SIDE;
        if (complete < PATCH_ROWS)
            undecided |= patch.round(sums[complete], &results[complete]) << complete * COLS;
    }
    return undecided;
}

#endif
