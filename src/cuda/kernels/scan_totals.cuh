/* The exact totals of a scan's band, on their way between tiles, blocks and launches. scan_block.cuh says
 * what an operation provides. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_TOTALS_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_TOTALS_CUH

#include "cuda/kernels/scan_exact.cuh"

template <class Operation>
struct band_totals {
    using Word = typename Operation::Word;

    const scan_arguments &a;
    exact_span changed; /* the digits that after() has, beside word 0; the others stay as they were */

    DEVICE unsigned width() const
    {
        return 1U << a.width_log2;
    }

    /* Of one exact total. */
    DEVICE unsigned words() const
    {
        return Operation::ESTIMATES ? words_of(a.format) : 1;
    }

    /* In shared memory, for each row of the band: the totals before and after the tile. */
    DEVICE Word *before() const
    {
        return reinterpret_cast<Word *>(dynamic_shared<char>() + a.totals_offset);
    }

    DEVICE Word *after() const
    {
        return before() + width() * words();
    }

    /* Shares out the words of the band's totals, calling visit(index, word of its total). */
    template <class Visit>
    DEVICE void for_each_word(Visit visit) const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < width() * words(); i += SCAN_THREADS)
            visit(i, i < words() ? i : i % words());
    }

    /* Each block has a notice for each word, side by side. */
    DEVICE notice<Word> *notices() const
    {
        return static_cast<notice<Word> *>(a.board.notices);
    }

    DEVICE void post(unsigned i, notice_kind kind, Word total) const
    {
        notices()[blockIdx.x * width() * words() + i].post(kind, total);
    }

    /* Makes the total after this tile the total before the next, and posts it unless `kind` is blank. A
     * barrier must come between this and any other use of the totals. */
    DEVICE void advance(notice_kind kind) const
    {
        const exact_span digits = kind == NOTICE_BLANK ? changed : exact_span{1, static_cast<int>(words())};
#pragma unroll 1
        for (unsigned turn = threadIdx.x >> a.width_log2; turn < words_with(digits);
             turn += SCAN_THREADS >> a.width_log2) {
            const auto word = static_cast<int>(word_among(digits, turn));
            const unsigned i = (threadIdx.x & (width() - 1)) * words() + word_among(digits, turn);
            if constexpr (!Operation::ESTIMATES)
                before()[i] = after()[i];
            else if (word == 0 || (word >= changed.first && word < changed.end))
                before()[i] = settled_word(after() + i - word, word, changed);
            if (kind != NOTICE_BLANK)
                post(i, kind, before()[i]);
        }
    }

    /* Replaces words `first` to before `end` of before(), which this block posted as `kind`, with the total
     * of the earlier blocks. Each word has a look-back of its own, by as large a team of lanes as there can
     * be. */
    DEVICE void trade(unsigned first, unsigned end, notice_kind kind) const
    {
#pragma unroll 1
        for (unsigned team_log2; first < end; first += SCAN_THREADS >> team_log2) {
            team_log2 = static_cast<unsigned>(
                max_int(min_int(bit_length(SCAN_THREADS - 1) - bit_length(end - first - 1), 5), 1));
            if (first + (warp_index() * WARP >> team_log2) >= end)
                return;
            const unsigned wanted = first + (threadIdx.x >> team_log2), i = wanted < end ? wanted : end - 1;
            const unsigned word = width() == 1 ? i : i % words();
            const auto merge_word = [=](Word x, Word y) { return Operation::merge_words(word, x, y); };
            const Word total =
                look_back(notices() + i, blockIdx.x, merge_word, 1U << team_log2, width() * words());
            if (wanted < end && (threadIdx.x & ((1U << team_log2) - 1)) == 0) {
                if (kind == NOTICE_OWN)
                    post(i, NOTICE_INCLUSIVE, merge_word(total, before()[i]));
                before()[i] = total;
            }
        }
    }

    /* Most words of a long float sum are zero in every block. A first look-back finds which are not, and more
     * than pays for itself: 2,310 GB/s of f32 on an H100, against 2,110. */
    DEVICE void trade_all(notice_kind kind) const
    {
        unsigned first = 0, end = width() * words();
        const bool narrows = Operation::ESTIMATES && width() == 1 && words() > 8;
#pragma unroll 1
        for (int round = narrows ? 0 : 1; round < 2; round++) {
            const Word own_flags = narrows ? after()[0] : 0;
            trade(first, round == 0 ? 1 : end, kind);
            __syncthreads();
            if (round == 0) {
                const exact_span used =
                    span_in_flags(static_cast<int64_t>(own_flags | before()[0]), a.format);
                first = static_cast<unsigned>(used.first);
                end = static_cast<unsigned>(used.end);
                for_each_word([&](unsigned i, unsigned) {
                    if (kind == NOTICE_OWN && i != 0 && (i < first || i >= end))
                        post(i, NOTICE_INCLUSIVE, 0);
                });
            }
        }
    }

    /* Where the carries of the band at position `begin` lie, and how many words they have. */
    DEVICE size_t carry_offset(size_t begin, unsigned &count) const
    {
        const size_t row = width() == 1 ? 0 : place_of(begin, a.x.view.cols).row * width();
        count = count_before(row, a.x.view.rows, width()) * words();
        return row * words();
    }

    /* Sets before() to what an earlier launch left if `resumes`, and else to nothing. */
    DEVICE void reset(size_t begin, bool resumes) const
    {
        unsigned count = 0;
        const size_t offset = resumes ? carry_offset(begin, count) : 0;
        for_each_word([&](unsigned i, unsigned) {
            before()[i] = i < count ? static_cast<const Word *>(a.carried)[offset + i] : 0;
        });
    }

    DEVICE void save_carry(size_t begin) const
    {
        __syncthreads();
        unsigned count;
        const size_t offset = carry_offset(begin, count);
        for_each_word([&](unsigned i, unsigned) {
            if (i < count)
                static_cast<Word *>(a.carry)[offset + i] = before()[i];
        });
    }
};

#endif
