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
 *   observe(), is_plain()     whether a run may use the cheaper finish<true>(), by its slots, start and total
 */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_BLOCK_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_BLOCK_CUH

#include "cuda/kernels/scan_exact.cuh"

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
    size_t begin;    /* the block's first position */
    int last_head;   /* in the tile, or -1 */
    uint64_t heads;  /* in this thread's run */
    segment own;     /* the run's total */
    segment earlier; /* that of the runs before it in the tile */

    DEVICE explicit block_scan(const scan_arguments &a) : a(a), operation(a), tile{a, 0, 0, 0}
    {
    }

    DEVICE unsigned width() const
    {
        return 1U << a.width_log2;
    }

    /* Of one exact total. */
    DEVICE unsigned words() const
    {
        return Operation::ESTIMATES ? words_of(a.format) : 1;
    }

    DEVICE digit_table<SCAN_BAND_BYTES / sizeof(Slot)> table() const
    {
        return {a.format};
    }

    /* In shared memory, for each row of the band: the exact totals before and after the tile, the running
     * total before it, and each warp's total. */
    DEVICE Word *before() const
    {
        return reinterpret_cast<Word *>(dynamic_shared<char>() + a.totals_offset);
    }

    DEVICE Word *after() const
    {
        return before() + width() * words();
    }

    DEVICE segment *starts() const
    {
        return reinterpret_cast<segment *>(after() + width() * words());
    }

    /* Shares out the words of the band's totals, calling visit(index, word of its total). */
    template <class Visit>
    DEVICE void for_each_word(Visit visit) const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < width() * words(); i += SCAN_THREADS)
            visit(i, i < words() ? i : i % words());
    }

    static DEVICE segment merge(segment earlier, segment later)
    {
        if (!later.has_head)
            later.total = Operation::merge(earlier.total, later.total);
        later.has_head |= earlier.has_head;
        return later;
    }

    /* ---- Totals ---- */

    DEVICE void load()
    {
        tile.template move<true>(a.x);
        last_head = tile.last_head(begin);
        heads = last_head < 0 ? 0 : tile.heads(begin, last_head);
        const unsigned count = tile.run_count();
        operation.decode_run();
        if (count < RUN)
            tile_type::template for_each<true>([&](Slot &slot, unsigned i) { slot = i < count ? slot : 0; });
    }

    /* Visits the elements of this thread's run that no later start of a sequence in it cuts off. */
    template <class Visit>
    DEVICE void for_each_open(Visit visit) const
    {
        const unsigned first = static_cast<unsigned>(bit_length(heads >> 1));
        tile_type::template for_each<false>([&](Slot slot, unsigned i) { visit(i < first ? 0 : slot); });
    }

    DEVICE void add_up_run()
    {
        own = {{}, heads != 0};
        const auto add = [&](Slot slot, unsigned = 0) {
            own.total = operation.add(own.total, slot);
            operation.observe(slot);
        };
        if (last_head < 0)
            tile_type::template for_each<false, 4>(add);
        else
            for_each_open(add);
    }

    DEVICE void add_up_earlier_runs()
    {
        earlier = block_exclusive_scan(
            own, segment{}, [](segment x, segment y) { return merge(x, y); }, starts() + width(), width());
    }

    DEVICE void add_run_to_table() const
    {
        double high, low;
        int64_t flags = 0;
        if (Operation::split(own.total, high, low))
            flags = table().add(high) | table().add(low);
        else
            for_each_open([&](Slot slot) { flags |= table().add(Operation::value_of(slot)); });
        table().add_flags(flags);
    }

    DEVICE void set_after(unsigned side, unsigned word, Word total) const
    {
        const unsigned i = side * words() + word;
        after()[i] = last_head < 0 ? Operation::merge_words(word, before()[i], total) : total;
    }

    /* Sets `own` and `earlier`, and after() if `exactly`. */
    DEVICE void add_up(bool exactly)
    {
        add_up_run();
        if constexpr (Operation::ESTIMATES)
            if (exactly && static_cast<int>(tile.run_offset() + RUN) > last_head)
                add_run_to_table();
        add_up_earlier_runs();
        if (!exactly)
            return;
        if constexpr (Operation::ESTIMATES)
            table().collect(width(),
                            [&](unsigned side, unsigned word, Word digit) { set_after(side, word, digit); });
        else if (threadIdx.x >= SCAN_THREADS - width())
            set_after(tile.side(), 0, merge(earlier, own).total);
        __syncthreads();
    }

    /* ---- Between tiles, blocks and launches ---- */

    DEVICE notice<Word> *notices(unsigned i) const
    {
        return static_cast<notice<Word> *>(a.board.notices) + i * gridDim.x;
    }

    /* Makes the total after this tile the total before the next, and posts it unless `kind` is blank. */
    DEVICE void advance(notice_kind kind) const
    {
        for_each_word([&](unsigned i, unsigned word) {
            if constexpr (Operation::ESTIMATES)
                before()[i] = settled_word(after() + i - word, word, words());
            else
                before()[i] = after()[i];
            if (kind != NOTICE_BLANK)
                notices(i)[blockIdx.x].post(kind, before()[i]);
        });
        __syncthreads();
    }

    /* Replaces words `first` to before `end` of before(), which this block posted as `kind`, with the total
     * of the earlier blocks. Each word has a look-back of its own, by as large a team of lanes as there can
     * be. */
    DEVICE void trade(unsigned first, unsigned end, notice_kind kind) const
    {
        const unsigned team_log2 = static_cast<unsigned>(
            max_int(min_int(bit_length(SCAN_THREADS - 1) - bit_length(end - first - 1), 5), 2));
#pragma unroll 1
        for (; first + (warp_index() * WARP >> team_log2) < end; first += SCAN_THREADS >> team_log2) {
            const unsigned wanted = first + (threadIdx.x >> team_log2), i = wanted < end ? wanted : end - 1;
            const unsigned word = width() == 1 ? i : i % words();
            const auto merge_word = [=](Word x, Word y) { return Operation::merge_words(word, x, y); };
            const Word total = look_back(notices(i), blockIdx.x, merge_word, 1U << team_log2);
            if (wanted < end && (threadIdx.x & ((1U << team_log2) - 1)) == 0) {
                if (kind == NOTICE_OWN)
                    notices(i)[blockIdx.x].post(NOTICE_INCLUSIVE, merge_word(total, before()[i]));
                before()[i] = total;
            }
        }
    }

    /* Most words of a float sum are zero in every block. A first look-back finds which are not, and more
     * than pays for itself: 2,310 GB/s of f32 on an H100, against 2,110. */
    DEVICE void trade_all(notice_kind kind) const
    {
        unsigned first = 0, end = width() * words();
        const bool narrows = Operation::ESTIMATES && width() == 1;
#pragma unroll 1
        for (int round = narrows ? 0 : 1; round < 2; round++) {
            const Word own_flags = narrows ? after()[0] : 0;
            if (round == 0 || first < end)
                trade(first, round == 0 ? 1 : end, kind);
            __syncthreads();
            if (round == 0) {
                const exact_span used =
                    span_in_flags(static_cast<int64_t>(own_flags | before()[0]), a.format);
                first = static_cast<unsigned>(used.first);
                end = static_cast<unsigned>(used.end);
                for_each_word([&](unsigned i, unsigned) {
                    if (kind == NOTICE_OWN && i != 0 && (i < first || i >= end))
                        notices(i)[blockIdx.x].post(NOTICE_INCLUSIVE, 0);
                });
            }
        }
    }

    /* Where the carries of the block's band lie, and how many words they have. */
    DEVICE size_t carry_offset(unsigned &count) const
    {
        const size_t row = width() == 1 ? 0 : place_of(begin, a.x.view.cols).row * width();
        count = count_before(row, a.x.view.rows, width()) * words();
        return row * words();
    }

    /* Sets before() to what an earlier launch left if `resumes`, and else to nothing. */
    DEVICE void reset(bool resumes) const
    {
        unsigned count = 0;
        const size_t offset = resumes ? carry_offset(count) : 0;
        for_each_word([&](unsigned i, unsigned) {
            before()[i] = i < count ? static_cast<const Word *>(a.carried)[offset + i] : 0;
        });
    }

    DEVICE void save_carry() const
    {
        unsigned count;
        const size_t offset = carry_offset(count);
        for_each_word([&](unsigned i, unsigned) {
            if (i < count)
                static_cast<Word *>(a.carry)[offset + i] = before()[i];
        });
    }

    /* ---- Results ---- */

    /* Replaces the run with its results, and returns the flag of finish(). */
    template <bool PLAIN, bool RESTARTS>
    DEVICE bool finish_run(Partial start, uint64_t restarts) const
    {
        /* Bounds stay closer if the run is added up apart from its much larger start. */
        constexpr bool APART = Operation::ESTIMATES && sizeof(Slot) == 4 && !RESTARTS;
        Partial total = APART ? Partial{} : start;
        unsigned flag = 0;
        Slot previous = 0;
        tile_type::template for_each<true, PLAIN && !RESTARTS ? 2 : 1>([&](Slot &slot, unsigned i) {
            if (RESTARTS && restarts & 1U << i % tile_type::PACKED) {
                total = {};
                previous = 0;
            }
            if (i % tile_type::PACKED == tile_type::PACKED - 1)
                restarts >>= tile_type::PACKED;
            total = operation.add(total, a.exclusive ? previous : slot);
            previous = slot;
            slot = operation.template finish<PLAIN>(APART ? Operation::merge(start, total) : total, flag);
        });
        return flag != 0;
    }

    DEVICE Partial run_start()
    {
        if constexpr (Operation::ESTIMATES) {
            if (operation.rescale(before() + tile.side() * words())) {
                add_up_run();
                add_up_earlier_runs();
            }
            if (threadIdx.x < width())
                starts()[threadIdx.x] = {operation.start(before() + threadIdx.x * words()), 0};
            __syncthreads();
            return merge(starts()[tile.side()], earlier).total;
        } else {
            return merge({operation.start(before() + tile.side()), 0}, earlier).total;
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
        scan_tile_exactly(a, begin, first, count_before(first, end, tile.count), before());
        table().clear();
    }

    DEVICE void write()
    {
        const Partial start = run_start();
        /* Slots past the end restart too, so that they raise no flag. */
        const unsigned count = tile.run_count();
        const uint64_t restarts = heads | (count < RUN ? UINT64_MAX << count : 0);
        const bool is_plain = !__any_sync(ALL_LANES, restarts != 0 || !operation.is_plain(start, own.total));
        const bool flag =
            is_plain ? finish_run<true, false>(start, 0) : finish_run<false, true>(start, restarts);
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

        tile.prefetch_ahead(begin);
        reset(resumes);
        if constexpr (Operation::ESTIMATES)
            table().clear();
        for (size_t position = begin; position < end;) {
            tile.go_to(position, end);
            position += tile.count;
            const bool carries_on = position < end || saves;
            load();
            add_up(surveying || carries_on);
            if (surveying) {
                kind = last_head >= 0 ? NOTICE_INCLUSIVE : kind;
                advance(position < end ? NOTICE_BLANK : kind);
                if (position < end)
                    continue;
                if (continues) {
                    trade_all(kind);
                } else {
                    reset(resumes);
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
            if (carries_on) {
                __syncthreads();
                advance(NOTICE_BLANK);
            }
        }
        if (saves)
            save_carry();
        clear_board_if_last(a.board, blocks_gone);
    }
};

#endif
