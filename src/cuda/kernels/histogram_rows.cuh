/* The way through rows of 8- or 16-bit elements, which leaves no test to be made for each of them. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_ROWS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_ROWS_CUH

#include "cuda/kernels/histogram_walk.cuh"

/* Elements of x, and those of the second input, if there is one. */
template <int COUNT>
struct small_batch {
    uint32_t x[COUNT], second[COUNT];
    uint32_t col; /* of the first */
};

template <unsigned SIZE>
DEVICE uint32_t element_of(const pack<SIZE, 16 / SIZE> &elements, unsigned k)
{
    return __byte_perm(elements.word[k * SIZE / 4], 0, SIZE == 1 ? 0x4440 + k % 4 : 0x4410 + k % 2 * 0x22);
}

/*
 * Every row has as many packs, and as many loose elements before and after them. Those of dense rows are
 * aligned in x. Those of strided rows take an element from each of 16 / SIZE stretches, so that the loads of
 * a warp are neighbours. Short rows are loose throughout.
 *
 * A thread loads the loose elements of one column singly, and the packs of the same rows follow while their
 * sectors are still in the cache.
 */
template <unsigned SIZE, bool HAS_SECOND>
struct row_walk {
    static constexpr uint32_t IN_PACK = 16 / SIZE;
    static constexpr int AT_ONCE = HAS_SECOND ? 8 : IN_PACK; /* loose elements */

    const gpucore_view &x, &second;
    const char *const x_origin, *const second_origin;
    const uint32_t rows;
    const bool is_dense;
    uint32_t margin =
        0; /* what load_shifted() needs on either side, unless the second input is aligned alike */
    uint32_t first_skew = 0, skew_a_row = 0;
    uint32_t packs, loose; /* of a row */

    DEVICE row_walk(const gpucore_view &first_view, const gpucore_view &second_view,
                    const histogram_item &item)
        : x(first_view), second(HAS_SECOND ? second_view : first_view),
          x_origin(view_at(&x, item.row, item.col)), second_origin(view_at(&second, item.row, item.col)),
          rows(item.rows), is_dense(x.col_stride_bytes == SIZE && second.col_stride_bytes == SIZE)
    {
        if (is_dense) {
            const uintptr_t drift = ((uintptr_t)x_origin ^ (uintptr_t)second_origin) |
                                    (rows > 1 ? x.row_stride_bytes ^ second.row_stride_bytes : 0);
            margin = drift % 16 ? 4 / SIZE : 0;
            first_skew = -((uint32_t)(uintptr_t)x_origin / SIZE + margin) % IN_PACK;
            skew_a_row = rows > 1 ? -((uint32_t)x.row_stride_bytes / SIZE) % IN_PACK : 0;
        }
        const uint32_t ends = 2 * margin + (skew_a_row ? IN_PACK - 1 : first_skew);
        packs =
            is_dense || item.cols > HISTOGRAM_MAX_LOOSE ? (item.cols - min(ends, item.cols)) / IN_PACK : 0;
        loose = item.cols - packs * IN_PACK;
    }

    /* The elements before a row's packs. */
    DEVICE uint32_t head(uint32_t row) const
    {
        return margin + (first_skew + row * skew_a_row) % IN_PACK;
    }

    struct loaded_packs {
        pack<SIZE, IN_PACK> x, second;
        uint32_t col;
    };

    DEVICE pack<SIZE, IN_PACK> gather(const gpucore_view &view, const char *origin, uint32_t row,
                                      uint32_t place) const
    {
        pack<SIZE, IN_PACK> gathered = {};
        const char *element = origin + row * view.row_stride_bytes + place * view.col_stride_bytes;
#pragma unroll
        for (unsigned k = 0; k < IN_PACK; k++, element += packs * view.col_stride_bytes)
            gathered.set(k, element_load(BITS_OF_SIZE<SIZE>, element));
        return gathered;
    }

    DEVICE void load_packs(uint32_t row, uint32_t place, loaded_packs &loaded) const
    {
        loaded.col = head(row) + place * IN_PACK;
        if (!is_dense) {
            loaded.x = gather(x, x_origin, row, place);
            if (HAS_SECOND)
                loaded.second = gather(second, second_origin, row, place);
            return;
        }
        loaded.x.load_aligned(x_origin + row * x.row_stride_bytes + loaded.col * SIZE);
        const char *const address = second_origin + row * second.row_stride_bytes + loaded.col * SIZE;
        if (HAS_SECOND && margin)
            loaded.second.load_shifted(address);
        else if (HAS_SECOND)
            loaded.second.load_aligned(address);
    }

    template <int COUNT, class Visit>
    DEVICE void visit_column(uint32_t row, uint32_t rows_apart, uint32_t col, Visit visit) const
    {
        const char *x_element = x_origin + row * x.row_stride_bytes + col * x.col_stride_bytes;
        const char *other = second_origin + row * second.row_stride_bytes + col * second.col_stride_bytes;
        small_batch<COUNT> batch;
        batch.col = col;
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            batch.x[k] = (uint32_t)element_load(BITS_OF_SIZE<SIZE>, x_element);
            batch.second[k] = HAS_SECOND ? (uint32_t)element_load(BITS_OF_SIZE<SIZE>, other) : 0;
            x_element += rows_apart * x.row_stride_bytes;
            other += rows_apart * second.row_stride_bytes;
        }
        visit(batch, false);
    }

    /* Calls visit(batch, is_along_row); a batch that is not lies in one column. Long strided rows must have
     * one channel. */
    template <class Visit>
    DEVICE void run(Visit visit) const
    {
        /* Rows that are a multiple of a pack apart have the same head. */
        const uint32_t rows_apart = HISTOGRAM_THREADS / max(loose, 1U) & -(packs ? IN_PACK : 1);
        const uint32_t own_row = threadIdx.x / max(loose, 1U);
        const uint32_t own_place = threadIdx.x - own_row * loose;
        const uint32_t own_col = own_place + (own_place < head(own_row) ? 0 : packs * IN_PACK);
        const bool has_loose = loose && own_row < rows_apart;

        const uint32_t rows_a_step = HISTOGRAM_THREADS / max(packs, 1U);
        const uint32_t places_a_step = HISTOGRAM_THREADS - rows_a_step * packs;
        uint32_t row = packs ? threadIdx.x / packs : rows;
        uint32_t place = threadIdx.x - row * packs;

        for (uint32_t begin = 0; begin < rows; begin += AT_ONCE * rows_apart) {
            const uint32_t end = min(begin + AT_ONCE * rows_apart, rows);
            if (const uint32_t later = end + own_row * AT_ONCE + own_place % AT_ONCE;
                !packs && later < rows) {
                prefetch(x_origin + later * x.row_stride_bytes + own_col * x.col_stride_bytes);
                if (HAS_SECOND)
                    prefetch(second_origin + later * second.row_stride_bytes +
                             own_col * second.col_stride_bytes);
            }
            if (has_loose && end - begin == AT_ONCE * rows_apart) {
                visit_column<AT_ONCE>(begin + own_row, rows_apart, own_col, visit);
            } else if (has_loose) {
#pragma unroll 1
                for (uint32_t next = begin + own_row; next < end; next += rows_apart)
                    visit_column<1>(next, 0, own_col, visit);
            }

            loaded_packs coming;
            if (row < end)
                load_packs(row, place, coming);
#pragma unroll 1
            while (row < end) {
                const loaded_packs present = coming;
                place += places_a_step;
                row += rows_a_step + (place >= packs);
                place = min(place, place - packs);
                if (row < end)
                    load_packs(row, place, coming);
                small_batch<IN_PACK> batch;
                batch.col = present.col;
#pragma unroll
                for (unsigned k = 0; k < IN_PACK; k++) {
                    batch.x[k] = element_of(present.x, k);
                    batch.second[k] = HAS_SECOND ? element_of(present.second, k) : 0;
                }
                visit(batch, true);
            }
        }
    }
};

#endif
