/*
 * Running sums and extremes. A block that does not start a sequence first surveys its tiles for their exact
 * total, trades that by look-back for the total before them, and then writes its results. With one tile a
 * block, the data stays in shared memory meanwhile and is read once.
 *
 * An operation provides:
 *   Slot, decodes(), decode()  an element as the tile holds it; 0 changes no total
 *   Partial, add(), merge()    a thread's running total; {} is the empty one
 *   Word, merge_words()        the exact total of a sequence, in words that merge one by one
 *   start()                    a running total from an exact one
 *   finish()                   a result; it sets a flag for overflow or, if the operation ESTIMATES, for
 * doubt
 */
#include "cuda/kernels/scan_exact.cuh"
#include "cuda/kernels/scan_integers.cuh"

template <class Operation>
struct block_scan {
    using Slot = typename Operation::Slot;
    using Partial = typename Operation::Partial;
    using Word = typename Operation::Word;
    using tile_type = scan_tile<Slot>;
    static constexpr unsigned RUN = tile_type::RUN;

    /* The total of some runs, from the last start of a sequence among them if there is one. */
    struct segment {
        Partial total;
        unsigned has_head;
    };
    static_assert(sizeof(segment) <= SCAN_PARTIAL_BYTES);

    const scan_arguments &a;
    Operation operation;
    tile_type tile;
    size_t begin;   /* the block's first position */
    int last_head;  /* in the tile, or -1 */
    unsigned heads; /* in this thread's run */

    DEVICE unsigned width() const
    {
        return 1U << a.width_log2;
    }

    /* Of one exact total. */
    DEVICE unsigned words() const
    {
        return Operation::ESTIMATES ? exact_sum_format(a.job.x.type).words : 1;
    }

    DEVICE digit_table<RUN> table() const
    {
        return {exact_sum_format(a.job.x.type)};
    }

    /* In shared memory, for each row of the band: the exact totals before and after the tile, the running
     * total before it, and each warp's total. */
    DEVICE Word *before() const
    {
        return dynamic_shared<Word>() +
               (SCAN_TILE_BYTES + (Operation::ESTIMATES ? words() * 8 * RUN : 0)) / sizeof(Word);
    }

    DEVICE Word *after() const
    {
        return before() + width() * words();
    }

    DEVICE segment *starts() const
    {
        return reinterpret_cast<segment *>(after() + width() * words());
    }

    static DEVICE segment merge(segment earlier, segment later)
    {
        return later.has_head ? later
                              : segment{Operation::merge(earlier.total, later.total), earlier.has_head};
    }

    DEVICE unsigned run_count() const
    {
        return count_before(tile.run_offset(), tile.side_count(), RUN);
    }

    DEVICE void load()
    {
        tile.template move<true>(a.job.x);
        last_head = tile.last_head(begin);
        heads = last_head < 0 ? 0 : tile.heads(begin);
        const unsigned count = run_count();
        if (operation.decodes() || count < RUN)
            tile_type::template for_each<true>(
                [&](Slot &slot, unsigned i) { slot = i < count ? operation.decode(slot) : 0; });
    }

    /* Visits the elements of this thread's run that no later start of a sequence in it cuts off. */
    template <class Visit>
    DEVICE void for_each_open(Visit visit) const
    {
        const unsigned first = heads ? 31 - __clz(heads) : 0;
        tile_type::template for_each<false>([&](Slot slot, unsigned i) { visit(i < first ? 0 : slot); });
    }

    DEVICE segment run_total() const
    {
        Partial total = {};
        for_each_open([&](Slot slot) { total = operation.add(total, slot); });
        return {total, heads != 0};
    }

    DEVICE segment runs_before(segment own) const
    {
        return block_exclusive_scan(
            own, segment{}, [](segment earlier, segment later) { return merge(earlier, later); },
            starts() + width(), width());
    }

    DEVICE void set_after(unsigned side, unsigned word, Word total) const
    {
        const unsigned i = side * words() + word;
        after()[i] = last_head < 0 ? Operation::merge_words(word, before()[i], total) : total;
    }

    /* Returns the total of the runs before this thread's, and sets after() if `totals`. */
    DEVICE segment add_up(bool totals) const
    {
        const segment own = run_total();
        if constexpr (Operation::ESTIMATES) {
            if (totals && static_cast<int>(tile.run_offset() + RUN) > last_head) {
                double high, low;
                if (Operation::split(own.total, high, low)) {
                    table().add(high);
                    if (low != 0)
                        table().add(low);
                } else {
                    for_each_open([&](Slot slot) { table().add(Operation::value_of(slot)); });
                }
            }
        }
        const segment earlier = runs_before(own);
        if (!totals)
            return earlier;
        if constexpr (Operation::ESTIMATES)
            table().collect(width(),
                            [&](unsigned side, unsigned word, Word digit) { set_after(side, word, digit); });
        else if (threadIdx.x >= SCAN_THREADS - width())
            set_after(tile.side(), 0, merge(earlier, own).total);
        __syncthreads();
        return earlier;
    }

    /* Makes the total after this tile the total before the next. */
    DEVICE void advance() const
    {
        for (unsigned i = threadIdx.x; i < width() * words(); i += SCAN_THREADS) {
            if constexpr (Operation::ESTIMATES)
                before()[i] = settled_word(after() + i - i % words(), i % words(), words());
            else
                before()[i] = after()[i];
        }
        __syncthreads();
    }

    /* Where the carries of the band at `position` lie, and how many words they have. */
    DEVICE size_t carry_offset(size_t position, unsigned &count) const
    {
        const size_t row = width() == 1 ? 0 : place_of(position, a.job.x.cols).row * width();
        count = count_before(row, a.job.x.rows, width()) * words();
        return row * words();
    }

    /* Sets before() to what an earlier launch left if `resumes`, and else to nothing. */
    DEVICE void reset(bool resumes) const
    {
        unsigned count = 0;
        const size_t offset = resumes ? carry_offset(begin, count) : 0;
        for (unsigned i = threadIdx.x; i < width() * words(); i += SCAN_THREADS)
            before()[i] = i < count ? static_cast<const Word *>(a.carried)[offset + i] : 0;
    }

    DEVICE void save_carry() const
    {
        unsigned count;
        const size_t offset = carry_offset(begin, count);
        for (unsigned i = threadIdx.x; i < count; i += SCAN_THREADS)
            static_cast<Word *>(a.job.carry)[offset + i] = before()[i];
    }

    /* Posts before(), which is `complete` if no earlier block adds to it, and if the block `continues` a
     * sequence replaces it with the total before the block. Each word has a look-back of its own. */
    DEVICE void trade(bool complete, bool continues) const
    {
        const auto notices = [&](unsigned i) {
            return static_cast<notice<Word> *>(a.notices) + i * gridDim.x;
        };
        for (unsigned i = threadIdx.x; i < width() * words(); i += SCAN_THREADS)
            notices(i)[blockIdx.x].post(complete ? NOTICE_INCLUSIVE : NOTICE_OWN, before()[i]);
        __syncthreads();
        for (unsigned i = warp_index(); continues && i < width() * words(); i += SCAN_THREADS / WARP) {
            const unsigned word = i % words();
            const auto merge_word = [=](Word x, Word y) { return Operation::merge_words(word, x, y); };
            const Word earlier = look_back(notices(i), blockIdx.x, merge_word);
            if (lane_index() == 0) {
                if (!complete)
                    notices(i)[blockIdx.x].post(NOTICE_INCLUSIVE, merge_word(earlier, before()[i]));
                before()[i] = earlier;
            }
        }
    }

    /* Replaces the run with its results, and returns the flag of finish(). */
    template <bool RESTARTS>
    DEVICE bool finish_run(Partial total, unsigned restarts) const
    {
        bool flag = false;
        Slot previous = 0;
        tile_type::template for_each<true>([&](Slot &slot, unsigned i) {
            if (RESTARTS && restarts >> i & 1) {
                total = {};
                previous = 0;
            }
            total = operation.add(total, a.job.exclusive ? previous : slot);
            previous = slot;
            slot = operation.finish(total, flag);
        });
        return flag;
    }

    DEVICE void write(segment earlier)
    {
        if constexpr (Operation::ESTIMATES)
            if (operation.rescale(before() + tile.side() * words()))
                earlier = runs_before(run_total());
        if (threadIdx.x < width())
            starts()[threadIdx.x] = {operation.start(before() + threadIdx.x * words()), 0};
        __syncthreads();

        /* Slots past the end restart too, so that they raise no flag. */
        const unsigned count = run_count();
        const unsigned restarts = heads | (count < RUN ? ~0U << count : 0);
        const Partial start = merge(starts()[tile.side()], earlier).total;
        const bool flag =
            __any_sync(ALL_LANES, restarts) ? finish_run<true>(start, restarts) : finish_run<false>(start, 0);
        if constexpr (Operation::ESTIMATES) {
            if (__syncthreads_or(flag)) {
                scan_tile_exactly(a, begin, tile.first, tile.count, before());
                return table().clear();
            }
        } else if (flag) {
            fault_raise(a.faults, FAULT_OVERFLOW);
        }
        tile.template move<false>(a.job.out);
    }

    DEVICE void run()
    {
        const size_t stretch_first = a.first + blockIdx.x / a.parts * a.stretch;
        const size_t stretch_end = min_size(stretch_first + a.stretch, a.end);
        begin = stretch_first + blockIdx.x % a.parts * a.chunk;
        const size_t end = min_size(begin + a.chunk, stretch_end);
        const unsigned tile_length = (SCAN_THREADS * RUN) >> a.width_log2;

        const size_t ahead = begin + size_t{a.blocks_ahead} * tile_length + threadIdx.x * RUN;
        if (a.blocks_ahead && ahead < a.end)
            prefetch(static_cast<char *>(a.job.x.data) + ahead * type_size(a.job.x.type));

        const bool resumes = a.carried && begin == stretch_first;
        const bool continues =
            begin != stretch_first && (a.job.joined || place_of(begin, a.job.x.cols).col != 0);
        const bool saves = a.job.carry && end == stretch_end;
        bool surveying = a.notices != nullptr, complete = !continues;
        reset(resumes);
        if constexpr (Operation::ESTIMATES)
            table().clear();

        for (tile.first = begin; tile.first < end;) {
            tile.count = count_before(tile.first, end, tile_length);
            const bool is_last = tile.first + tile.count == end;
            const bool carries_on = !is_last || saves;
            load();
            const segment earlier = add_up(surveying || carries_on);
            if (surveying) {
                advance();
                complete |= last_head >= 0;
                if (!is_last) {
                    tile.first += tile.count;
                    continue;
                }
                trade(complete, continues);
                if (!continues)
                    reset(resumes);
                __syncthreads();
                surveying = false;
                if (tile.first != begin || saves) {
                    tile.first = begin;
                    continue;
                }
            }
            write(earlier);
            if (carries_on)
                advance();
            tile.first += tile.count;
        }
        if (saves)
            save_carry();
    }
};

template <class Operation>
DEVICE void scan(const scan_arguments &a)
{
    block_scan<Operation>{a, Operation(a.job), {a, 0, 0}, 0, 0, 0}.run();
}

#ifndef BLOCKS
#define BLOCKS 5
#endif

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, BLOCKS)
    gpucore_scan_narrow_integers(const scan_arguments __grid_constant__ a)
{
    scan<integer_sum<uint32_t, int64_t>>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    gpucore_scan_wide_integers(const scan_arguments __grid_constant__ a)
{
    scan<integer_sum<uint64_t, int128>>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, BLOCKS)
    gpucore_scan_narrow_floats(const scan_arguments __grid_constant__ a)
{
    scan<narrow_float_sum>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    gpucore_scan_wide_floats(const scan_arguments __grid_constant__ a)
{
    scan<wide_float_sum>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    gpucore_scan_narrow_extremes(const scan_arguments __grid_constant__ a)
{
    scan<extreme<uint32_t>>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    gpucore_scan_wide_extremes(const scan_arguments __grid_constant__ a)
{
    scan<extreme<uint64_t>>(a);
}
