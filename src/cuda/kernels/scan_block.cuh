/*
 * One block of a scan. A block that does not start a sequence first surveys its tiles for their exact
 * total, trades that by look-back for the total before them, and then writes its results. With one tile a
 * block, the data stays in shared memory meanwhile and is read once.
 *
 * An operation provides:
 *   Slot, decode_run()       an element as the tile holds it; 0 changes no total
 *   Partial, add(), merge()  a thread's running total; {} is the empty one
 *   Word, merge_words()      the exact total of a sequence, in words that merge one by one
 *   start()                  a running total from an exact one
 *   finish()                 a result; it sets a flag for overflow or, if the operation ESTIMATES, for doubt
 *   observe(), is_plain()    whether a run may use the cheaper finish<true>(), by its slots, start and total
 *   split(), rescale()       if it ESTIMATES: a total as exact doubles, and a way around their overflow
 * A close_run is a cheaper way through most runs of one that ESTIMATES.
 */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_BLOCK_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_BLOCK_CUH

#include "cuda/kernels/scan_close.cuh"
#include "cuda/kernels/scan_totals.cuh"

template <class Operation>
struct block_scan {
    using Slot = typename Operation::Slot;
    using Partial = typename Operation::Partial;
    using Word = typename Operation::Word;
    using tile_type = scan_tile<Slot>;
    static constexpr unsigned RUN = tile_type::RUN;
    static constexpr bool SUMS_NARROW_FLOATS = Operation::ESTIMATES && sizeof(Slot) == 4;

    /* The total of some runs, from the last start of a sequence among them if there is one. */
    struct segment {
        Partial total;
        unsigned has_head;

        friend DEVICE segment shuffle_up(segment value, unsigned distance)
        {
            return {shuffle_up(value.total, distance), shuffle_up(value.has_head, distance)};
        }
    };
    static_assert(sizeof(segment) <= SCAN_PARTIAL_BYTES);

    const scan_arguments &a;
    Operation operation;
    close_run<Operation> close;
    tile_type tile;
    band_totals<Operation> totals;
    size_t begin;    /* the block's first position */
    int last_head;   /* in the tile, or -1 */
    uint64_t heads;  /* in this thread's run */
    segment own;     /* the run's total */
    segment earlier; /* that of the runs before it in the tile */

    DEVICE explicit block_scan(const scan_arguments &a) : a(a), operation(a), tile{a, 0, 0, 0}, totals{a, {}}
    {
    }

    DEVICE unsigned width() const
    {
        return totals.width();
    }

    DEVICE digit_table<SCAN_BAND_BYTES / sizeof(Slot)> table() const
    {
        return {a.format};
    }

    /* In shared memory, for each row of the band: each warp's total, and the running total before the tile.
     */
    DEVICE segment *warp_totals() const
    {
        return reinterpret_cast<segment *>(totals.after() + width() * totals.words());
    }

    DEVICE Partial *starts() const
    {
        return reinterpret_cast<Partial *>(warp_totals() + width() * (SCAN_THREADS / WARP));
    }

    static DEVICE segment merge(segment earlier, segment later)
    {
        if (!later.has_head)
            later.total = Operation::merge(earlier.total, later.total);
        later.has_head |= earlier.has_head;
        return later;
    }

    /* ---- Totals ---- */

    DEVICE void load(bool is_first)
    {
        if (!is_first || !a.loads_early || tile.count != SCAN_THREADS * RUN)
            tile.template move<true>(a.x);
        finish_copies();
        if (a.x.turned)
            __syncthreads();
        __syncwarp();
        last_head = tile.last_head(begin);
        heads = last_head < 0 ? 0 : tile.heads(begin, last_head);
        const unsigned count = tile.run_count();
        operation.decode_run();
        if (count < RUN && !tile.is_idle())
            tile_type::template for_each<true>([&](Slot &slot, unsigned i) { slot = i < count ? slot : 0; });
    }

    /* The first element of this thread's run that no later start of a sequence in it cuts off. */
    DEVICE unsigned first_open() const
    {
        return static_cast<unsigned>(bit_length(heads >> 1));
    }

    template <class Visit>
    DEVICE void for_each_open(Visit visit)
    {
        const unsigned first = first_open();
        tile_type::template for_each<false>([&](Slot slot, unsigned i) {
            operation.observe(slot);
            visit(i < first ? 0 : slot);
        });
    }

    DEVICE void add_up_run()
    {
        own = {{}, heads != 0};
        const auto add = [&](Slot slot, unsigned = 0) {
            own.total = operation.add(own.total, slot);
            operation.observe(slot);
        };
        if (tile.is_idle())
            return;
        if constexpr (Operation::ESTIMATES) {
            const Partial total = last_head < 0 ? close.template add_up<false>(operation, 0)
                                                : close.template add_up<true>(operation, first_open());
            if (close.is_close) {
                own.total = total;
                return;
            }
        }
        if (last_head < 0)
            tile_type::template for_each<false, 4>(add);
        else
            for_each_open(add);
    }

    DEVICE void add_up_earlier_runs()
    {
        earlier = block_exclusive_scan(
            own, segment{}, [](segment x, segment y) { return merge(x, y); }, warp_totals(), width());
    }

    /* Adds the tile from its last start of a sequence on: each run's total if that is exact, else its
     * elements. That of finite f16 is always exact. */
    DEVICE void add_to_table()
    {
        double high, low;
        const bool counts = static_cast<int>(tile.run_offset() + RUN) > last_head;
        const bool is_exact = Operation::split(own.total, high, low);
        int64_t flags = 0;
        if (width() == 1 && last_head >= 0 && __syncthreads_or(counts && !is_exact)) {
            /* The few runs of a last row would keep all other threads waiting. */
            const bool is_finite = SUMS_NARROW_FLOATS && __syncthreads_and(!counts || isfinite(high));
#pragma unroll 2
            for (unsigned i = static_cast<unsigned>(last_head) + threadIdx.x; i < tile.count;
                 i += SCAN_THREADS) {
                const Slot slot = tile_type::template held<Slot>(i * sizeof(Slot));
                flags |= is_finite ? table().add_finite(static_cast<uint32_t>(slot)) : table().add(slot);
            }
        } else if (!counts) {
            return;
        } else if (is_exact) {
            flags = table().add(f64_bits(high)) | (SUMS_NARROW_FLOATS ? 0 : table().add(f64_bits(low)));
        } else if (SUMS_NARROW_FLOATS && isfinite(high)) {
            for_each_open([&](Slot slot) { flags |= table().add_finite(static_cast<uint32_t>(slot)); });
        } else {
            for_each_open([&](Slot slot) { flags |= table().add(slot); });
        }
        table().add_flags(flags);
    }

    DEVICE void set_after(unsigned side, unsigned word, Word total) const
    {
        const unsigned i = side * totals.words() + word;
        totals.after()[i] = last_head < 0 ? Operation::merge_words(word, totals.before()[i], total) : total;
    }

    /* Sets `own` and `earlier`, and totals.after() if `exactly`. If it `defers`, it just adds to the table.
     */
    DEVICE void add_up(bool exactly, bool defers)
    {
        add_up_run();
        if constexpr (Operation::ESTIMATES)
            if (exactly)
                add_to_table();
        if (defers)
            return;
        add_up_earlier_runs();
        if (!exactly)
            return;
        totals.changed = {1, static_cast<int>(totals.words())};
        if constexpr (Operation::ESTIMATES) {
            /* A block that resumes settles every digit, so that none grows from launch to launch. */
            if (last_head < 0 && width() * totals.words() > SCAN_THREADS / 2 &&
                (!a.carried || blockIdx.x % a.parts != 0))
                totals.changed = table().used();
            table().collect(width(), totals.changed,
                            [&](unsigned side, unsigned word, Word digit) { set_after(side, word, digit); });
        } else if (threadIdx.x >= SCAN_THREADS - width()) {
            set_after(tile.side(), 0, merge(earlier, own).total);
        }
    }

    /* ---- Results ---- */

    /* Replaces the run with its results, and returns the flag of finish(). */
    template <bool PLAIN, gpucore_type HALF = GPUCORE_NONE, bool RESTARTS = !PLAIN>
    DEVICE bool finish_run(Partial start, uint64_t restarts) const
    {
        /* Bounds stay closer if the run is added up apart from its much larger start. */
        constexpr bool APART = SUMS_NARROW_FLOATS && PLAIN;
        Partial total = APART ? Partial{} : start;
        unsigned flag = 0;
        tile_type::template for_each<true, PLAIN ? 2 : 1>([&](Slot &slot, unsigned i) {
            if (RESTARTS && restarts & 1U << i % tile_type::PACKED)
                total = {};
            if (i % tile_type::PACKED == tile_type::PACKED - 1)
                restarts >>= tile_type::PACKED;
            total = operation.add(total, slot);
            const Partial prefix = APART ? Operation::merge(start, total) : total;
            if constexpr (HALF != GPUCORE_NONE)
                slot = operation.template finish_half<HALF>(prefix, flag);
            else
                slot = operation.template finish<PLAIN>(prefix, flag);
        });
        return flag != 0;
    }

    DEVICE bool finish_plain_run(Partial start) const
    {
        if constexpr (SUMS_NARROW_FLOATS) {
            if (a.out.view.type == GPUCORE_F16)
                return finish_run<true, GPUCORE_F16>(start, 0);
            if (a.out.view.type == GPUCORE_BF16)
                return finish_run<true, GPUCORE_BF16>(start, 0);
        }
        /* An extreme seldom changes within a run. */
        if constexpr (sizeof(Partial) == sizeof(Slot))
            if (Operation::merge(start, own.total) == start) {
                unsigned flag = 0;
                const Slot result = operation.template finish<true>(start, flag);
                tile_type::template for_each<true, 4>([&](Slot &slot, unsigned) { slot = result; });
                return false;
            }
        return finish_run<true>(start, 0);
    }

    DEVICE Partial run_start()
    {
        if constexpr (Operation::ESTIMATES) {
            for (operation.unscale();;) {
                Partial start = {};
                if (threadIdx.x >= SCAN_THREADS - width())
                    starts()[tile.side()] = start =
                        operation.start(totals.before() + tile.side() * totals.words());
                if (!operation.rescale(start, tile.is_idle() || close.is_modest()))
                    break;
                add_up_run();
                add_up_earlier_runs();
            }
            return merge({starts()[tile.side()], 0}, earlier).total;
        } else {
            return merge({operation.start(totals.before() + tile.side()), 0}, earlier).total;
        }
    }

    /* Where x stays intact, one row needs exact sums just from the start of the first sequence in doubt to
     * the last run in doubt. */
    DEVICE void write_in_doubt(bool doubt) const
    {
        size_t first = tile.first, end = first + tile.count;
        if (width() == 1 && a.out.view.data != a.x.view.data) {
            const thread_range runs = threads_with(doubt, reinterpret_cast<unsigned *>(starts()));
            const size_t position = first + runs.first * RUN;
            end = min_size(end, first + runs.end * RUN);
            if (!a.joined)
                first = max_size(first, position - place_of(position, a.x.view.cols).col);
            tile.template move<false>(a.out);
            __syncthreads();
        }
        scan_tile_exactly(a, begin, first, count_before(first, end, tile.count), totals.before());
        table().clear();
    }

    /* Moves each element to the next slot of its sequence, which makes the results exclusive. */
    static DEVICE void delay_run(uint64_t restarts)
    {
        Slot previous = 0;
        tile_type::template for_each<true, 2>([&](Slot &slot, unsigned i) {
            const Slot own = slot;
            slot = restarts >> i & 1 ? 0 : previous;
            previous = own;
        });
    }

    /* All of a warp's runs take one way. */
    DEVICE bool finish(Partial start)
    {
        /* Slots past the end restart too, so that they raise no flag. */
        const unsigned count = tile.run_count();
        const uint64_t restarts = heads | (count < RUN ? UINT64_MAX << count : 0);
        if (a.exclusive && !tile.is_idle())
            delay_run(restarts);
        const auto all = [&](bool holds) { return __all_sync(ALL_LANES, tile.is_idle() || holds); };
        const bool is_whole = all(restarts == 0);
        if constexpr (Operation::ESTIMATES) {
            if (all(close.can_finish(operation, start))) {
                const uint64_t any = is_whole ? 0
                                              : warp_reduce(tile.is_idle() ? 0 : restarts,
                                                            [](uint64_t x, uint64_t y) { return x | y; });
                return !tile.is_idle() && close.finish(operation, start, {restarts, any});
            }
        } else if constexpr (sizeof(Partial) > sizeof(Slot)) {
            if (!is_whole && all(operation.is_plain(start, {}) && operation.is_plain({}, {})))
                return !tile.is_idle() && finish_run<true, GPUCORE_NONE, true>(start, restarts);
        }
        const bool is_plain = is_whole && all(operation.is_plain(start, own.total));
        return !tile.is_idle() && (is_plain ? finish_plain_run(start) : finish_run<false>(start, restarts));
    }

    DEVICE void write()
    {
        const bool flag = finish(run_start());
        if constexpr (Operation::ESTIMATES) {
            if (__syncthreads_or(flag))
                return write_in_doubt(flag);
        } else if (flag) {
            fault_raise(a.faults, FAULT_OVERFLOW);
        }
        tile.template move<false>(a.out);
    }

    DEVICE void run()
    {
        const unsigned stretch = blockIdx.x < a.parts ? 0 : blockIdx.x / a.parts;
        const unsigned part = blockIdx.x - stretch * a.parts;
        const size_t stretch_end = min_size(a.first + (stretch + 1) * a.stretch, a.end);
        begin = a.first + stretch * a.stretch + part * a.chunk;
        const size_t end = min_size(begin + a.chunk, stretch_end);
        const bool resumes = a.carried && part == 0;
        const bool continues = part != 0 && (a.joined || place_of(begin, a.x.view.cols).col != 0);
        const bool saves = a.carry && end == stretch_end;
        unsigned blocks_gone = 0;
        bool surveying = a.board.notices != nullptr;
        notice_kind kind = continues ? NOTICE_OWN : NOTICE_INCLUSIVE;

        totals.reset(begin, resumes);
        if constexpr (Operation::ESTIMATES)
            table().clear();
        for (size_t position = begin; position < end;) {
            tile.go_to(position, end);
            position += tile.count;
            const bool carries_on = position < end || saves;
            load(surveying || !a.board.notices);
            const bool defers = Operation::ESTIMATES && surveying && position < end &&
                                ((position - begin) & (TABLE_TILES - 1) * tile.count) != 0;
            add_up(surveying || carries_on, defers);
            if (defers)
                continue;
            if (surveying) {
                kind = last_head >= 0 ? NOTICE_INCLUSIVE : kind;
                __syncthreads();
                totals.advance(position < end ? NOTICE_BLANK : kind);
                if (position < end)
                    continue;
                __syncthreads();
                if (continues) {
                    totals.trade_all(kind);
                } else {
                    totals.reset(begin, resumes);
                    __syncthreads();
                }
                surveying = false;
                blocks_gone = warp_index() == 0 ? leave_board(a.board) : 0;
                if (tile.first != begin || saves) {
                    position = begin;
                    continue;
                }
            }
            write();
            /* Floats have met a barrier since they last used the totals. */
            if (carries_on && !Operation::ESTIMATES)
                __syncthreads();
            if (carries_on)
                totals.advance(NOTICE_BLANK);
        }
        if (saves)
            totals.save_carry(begin);
        clear_board_if_last(a.board, blocks_gone);
    }
};

#endif
