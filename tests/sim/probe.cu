/* Kernels that test the simulator itself. */
#include "cuda/kernels/device.cuh"
#include "probe.h"

/* Reverses PROBE_THREADS words for each block, unless asked to make a mistake. */
extern "C" __global__ void __launch_bounds__(PROBE_THREADS, 2)
    gpucore_probe_reverse(const probe_arguments __grid_constant__ args)
{
    __shared__ uint64_t tile[PROBE_THREADS];
    uint64_t *word = args.words + blockIdx.x * PROBE_THREADS + threadIdx.x;
    if (args.mistake != PROBE_UNINITIALISED_SHARED || blockIdx.x == 0)
        tile[threadIdx.x] = __ldg(word + (args.mistake == PROBE_PAST_THE_END));
    if (args.mistake == PROBE_ABSENT_LANE && lane_index() != 0)
        __syncwarp();
    if (args.mistake == PROBE_MISALIGNED)
        reinterpret_cast<uint4 *>(word)->x = 1;
    if (args.mistake == PROBE_PAST_SHARED)
        dynamic_shared<uint4>()[threadIdx.x] = make_uint4(1, 2, 3, 4);
    if (args.mistake == PROBE_DIVERGENT_BARRIER && threadIdx.x < WARP)
        __syncthreads();
    if (args.mistake != PROBE_MISSING_BARRIER)
        __syncthreads();
    *word = tile[PROBE_THREADS - 1 - threadIdx.x];
}

DEVICE uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
    return x ^ x >> 32;
}

/* Adds each result to the next digest. */
struct recorder {
    uint64_t *digest;

    DEVICE void bits(uint64_t value)
    {
        atomicAdd(atomic_word(digest++), scramble(value + blockIdx.x * PROBE_THREADS + threadIdx.x));
    }

    /* The bits of a NaN are not simulated. */
    DEVICE void real(double value)
    {
        bits(value == value ? __double_as_longlong(value) : 1);
    }
};

/* The same words go to intrinsics of every width and signedness, and all results are taken as bits. */
// NOLINTBEGIN(clang-diagnostic-sign-conversion,clang-diagnostic-shorten-64-to-32)
DEVICE void record_integers(recorder &record, uint64_t x, uint64_t y)
{
    const unsigned a = x, b = y, c = x >> 32;
    const int i = a, j = b;
    record.bits(__popc(a) + 64 * __popcll(x));
    record.bits(__clz(a >> b % 32) + 64 * __clzll(x >> b % 64));
    record.bits(__ffs(a << b % 32) + 64 * __ffsll(x << b % 64));
    record.bits(__brev(a) + __brevll(y));
    record.bits(__byte_perm(a, b, c));
    record.bits(__funnelshift_l(a, b, c % 40) + 3 * __funnelshift_lc(a, b, c % 40));
    record.bits(__funnelshift_r(a, b, c % 40) + 3 * __funnelshift_rc(a, b, c % 40));
    record.bits(__umulhi(a, b) + 3 * __mulhi(i, j) + __umul64hi(x, y) + 3 * __mul64hi(x, y));
    record.bits(__dp4a(a, b, c) + 3 * __dp4a(i, j, 5));
    record.bits(__dp2a_lo(a, b, c) + 3 * __dp2a_hi(a, b, c) + 5 * __dp2a_lo(i, j, 5) +
                7 * __dp2a_hi(i, j, 5));
    record.bits(__vadd4(a, b) + 3 * __vsub2(a, b) + 5 * __vabs4(a) + 7 * __vabsdiffs2(a, b));
    record.bits(__vaddss4(a, b) + 3 * __vaddus2(a, b) + 5 * __vsubss2(a, b) + 7 * __vsubus4(a, b));
    record.bits(__vmins4(a, b) + 3 * __vminu2(a, b) + 5 * __vmaxs2(a, b) + 7 * __vmaxu4(a, b));
    record.bits(__vcmpeq4(a, b) + 3 * __vsetne4(a, b) + 5 * __vcmplts2(a, b) + 7 * __vsetgeu4(a, b));
}

DEVICE void record_reals(recorder &record, uint64_t x, uint64_t y)
{
    const float f = __uint_as_float(x), g = __uint_as_float(y);
    const double d = x % 4 == 0 ? f : __longlong_as_double(x), e = y % 2 == 0 ? g : __longlong_as_double(y);
    record.real(__fadd_ru(f, g));
    record.real(__fsub_rd(f, g));
    record.real(__fmul_rz(f, g));
    record.real(__fdiv_ru(f, g));
    record.real(__fmaf_rd(f, g, f));
    record.real(__fsqrt_ru(f));
    record.real(__dadd_rd(d, e));
    record.real(__dmul_ru(d, e));
    record.real(__fma_ru(d, e, d));
    record.real(__double2float_rd(d));
    record.real(__uint2float_rz(x));
    record.real(__ll2float_ru(x));
    record.real(__ull2float_rd(x));
    record.real(__ull2double_ru(x));
    record.bits(__float2int_rn(f));
    record.bits(__float2uint_rd(f));
    record.bits(__float2ll_ru(f));
    record.bits(__float2ull_rz(f));
    record.bits(__double2int_rd(d));
    record.bits(__double2uint_rn(d));
    record.bits(__double2ll_rz(d));
    record.bits(__double2ull_ru(d));
}

DEVICE void record_collectives(recorder &record, uint64_t x)
{
    const int width = 2 << warp_index() % 5;
    const unsigned step = blockIdx.x % WARP;
    record.bits(__shfl_sync(ALL_LANES, x, x % 64, width));
    record.bits(__shfl_up_sync(ALL_LANES, x, step, width));
    record.bits(__shfl_down_sync(ALL_LANES, x, step, width));
    record.bits(__shfl_xor_sync(ALL_LANES, x, step, width));
    record.bits(__any_sync(ALL_LANES, x % 64 == 0) + 2 * __all_sync(ALL_LANES, x % 64 != 1));
    const unsigned peers = __match_any_sync(ALL_LANES, x % 5);
    record.bits(__ballot_sync(peers, x % 3 == 0) + __shfl_sync(peers, x, __ffs(peers) - 1));
    record.bits(warp_inclusive_sum(x));
    record.bits(__syncthreads_or(x % 400 == 0) + 2 * __syncthreads_and(x % 400 != 1));
    record.bits(__syncthreads_count(x % 3 == 0));
}
// NOLINTEND(clang-diagnostic-sign-conversion,clang-diagnostic-shorten-64-to-32)

/* Applies intrinsics to scrambled numbers, and adds a digest of each one's results to a word. */
extern "C" __global__ void __launch_bounds__(PROBE_THREADS)
    gpucore_probe_intrinsics(const probe_arguments __grid_constant__ args)
{
    recorder record = {args.words};
    const uint64_t x = scramble(blockIdx.x * PROBE_THREADS + threadIdx.x), y = scramble(x);
    record_integers(record, x, y);
    record_reals(record, x, y);
    record_collectives(record, x);
}
