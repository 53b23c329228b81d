/* Running extremes of one sequence of 8-bit or 16-bit elements. They stay packed, so that a block takes
 * several times as many as the slots of a tile would hold. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_SMALL_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_SMALL_CUH

#include "cuda/kernels/pack_cursor.cuh"
#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/scan_integers.cuh"
#include "cuda/kernels/scan_load.cuh"

template <unsigned Size>
struct small_extremes {
    static constexpr unsigned COUNT = 16 / Size, LENGTH = SMALL_TILE_BYTES / Size;
    static constexpr unsigned TURNS = LENGTH / COUNT / SMALL_THREADS, WARPS = SMALL_THREADS / WARP;
    using elements = pack<Size, COUNT>;

    const scan_arguments &a;
    extreme<uint32_t> operation;
    size_t first;

    DEVICE explicit small_extremes(const scan_arguments &a)
        : a(a), operation(a), first(a.first + size_t{blockIdx.x} * LENGTH)
    {
    }

    /* Which of the tile's packs this thread has in a turn. A warp's are adjacent. */
    static DEVICE unsigned index_in(unsigned turn)
    {
        return (warp_index() * TURNS + turn) * WARP + lane_index();
    }

    static DEVICE char *home(unsigned turn)
    {
        return dynamic_shared<char>() + index_in(turn) * 16;
    }

    /* 0 past the end. */
    DEVICE unsigned count_in(unsigned turn) const
    {
        return count_before(first + index_in(turn) * COUNT, a.end, COUNT);
    }

    /* Those in which this warp has elements. */
    DEVICE unsigned turns() const
    {
        constexpr unsigned STEP = WARP * COUNT;
        return (count_before(first + warp_index() * TURNS * STEP, a.end, TURNS * STEP) + STEP - 1) / STEP;
    }

    /* Where a turn's pack lies if the tile is whole and the view is dense and aligned, else null. */
    DEVICE char *aligned_in(const scan_operand &operand, unsigned turn) const
    {
        return operand.packed && first + LENGTH <= a.end
                   ? static_cast<char *>(operand.view.data) + first * Size + index_in(turn) * 16
                   : nullptr;
    }

    DEVICE void load() const
    {
        if (aligned_in(a.x, 0)) {
#pragma unroll
            for (unsigned turn = 0; turn < TURNS; turn++)
                start_copy(reinterpret_cast<uint4 *>(home(turn)), aligned_in(a.x, turn));
            return finish_copies();
        }
        const pack_cursor from(a.x.view.cols, first);
#pragma unroll 1
        for (unsigned turn = 0; turn < turns(); turn++)
            load_in_order<Size, COUNT>(a.x.view, from.place_at(index_in(turn) * COUNT, count_in(turn)))
                .store_aligned(home(turn));
    }

    /* Calls visit(index, merit) for the elements of a turn. Those past the end have no merit. */
    template <class Visit>
    DEVICE void for_each_merit(unsigned turn, Visit visit) const
    {
        elements held;
        held.load_aligned(home(turn));
        const unsigned count = count_in(turn);
        if (count == COUNT && !type_is_float(a.x.view.type)) {
            for (uint32_t &word : held.word)
                word ^= operation.flip_positive * (Size == 1 ? 0x01010101 : 0x10001);
#pragma unroll
            for (unsigned i = 0; i < COUNT; i++)
                visit(i, static_cast<uint32_t>(held.get(i)));
        } else {
#pragma unroll
            for (unsigned i = 0; i < COUNT; i++)
                visit(i, i < count ? operation.merit_of(static_cast<uint32_t>(held.get(i))) : 0);
        }
    }

    DEVICE uint32_t best_of(unsigned turn) const
    {
        uint32_t best = 0;
        for_each_merit(turn, [&](unsigned, uint32_t merit) { best = max(best, merit); });
        return best;
    }

    /* Gives one warp the best merit before the block, whose own is `own`. */
    DEVICE uint32_t trade(uint32_t own) const
    {
        auto *notices = static_cast<notice<int64_t> *>(a.board.notices);
        const auto better = [](int64_t x, int64_t y) { return x > y ? x : y; };
        if (blockIdx.x != 0 && lane_index() == 0)
            notices[blockIdx.x].post(NOTICE_OWN, own);
        const int64_t before = blockIdx.x != 0 ? look_back(notices, blockIdx.x, better)
                               : a.carried     ? *static_cast<const int64_t *>(a.carried)
                                               : 0;
        if (lane_index() == 0 && blockIdx.x != gridDim.x - 1)
            notices[blockIdx.x].post(NOTICE_INCLUSIVE, better(before, own));
        else if (lane_index() == 0 && a.carry)
            *static_cast<int128 *>(a.carry) = better(before, own);
        return static_cast<uint32_t>(before);
    }

    /* `best` goes from before the warp's packs of this turn to after them. */
    DEVICE elements results_of(unsigned turn, uint32_t &best, uint32_t warp_best) const
    {
        elements results = {};
        unsigned unused = 0;
        /* An extreme seldom changes. */
        if (warp_best <= best) {
            for (uint32_t &word : results.word)
                word = operation.finish<false>(best, unused) * (Size == 1 ? 0x01010101 : 0x10001);
            return results;
        }
        uint32_t through = max(best, best_of(turn));
        for (unsigned distance = 1; distance < WARP; distance *= 2)
            through = max(through, shuffle_up(through, distance));
        const uint32_t earlier = shuffle_up(through, 1);
        uint32_t running = lane_index() == 0 ? best : earlier;
        best = value_of_lane(through, WARP - 1);
        for_each_merit(turn, [&](unsigned i, uint32_t merit) {
            results.set(i, operation.finish<false>(a.exclusive ? running : max(running, merit), unused));
            running = max(running, merit);
        });
        return results;
    }

    DEVICE void run() const
    {
        uint32_t *const bests =
            dynamic_shared<uint32_t>() + SMALL_TILE_BYTES / 4; /* of each warp, and before */
        prefetch_ahead<TURNS * COUNT>(a, first);
        load();
        uint32_t own = 0;
#pragma unroll 1
        for (unsigned turn = 0; turn < turns(); turn++)
            own = max(own, best_of(turn));
        own = warp_max(own);
        if (lane_index() == 0)
            bests[warp_index()] = own;
        __syncthreads();
        unsigned blocks_gone = 0;
        if (warp_index() == 0) {
            const uint32_t before = trade(warp_max(bests[lane_index() % WARPS], WARPS));
            if (lane_index() == 0)
                bests[WARPS] = before;
        }
        __syncthreads();
        if (warp_index() == 0)
            blocks_gone = leave_board(a.board);
        uint32_t best =
            warp_max(bests[lane_index() % WARPS < warp_index() ? lane_index() % WARPS : WARPS], WARPS);
#pragma unroll 1
        for (unsigned turn = 0; turn < turns(); turn++) {
            const elements results = results_of(turn, best, own);
            if (char *const to = aligned_in(a.out, turn))
                results.store_aligned(to);
            else
                results.store(
                    a.out.view,
                    pack_cursor(a.out.view.cols, first).place_at(index_in(turn) * COUNT, count_in(turn)));
        }
        clear_board_if_last(a.board, blocks_gone);
    }
};

#endif
