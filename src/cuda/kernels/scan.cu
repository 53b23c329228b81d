/* Running sums and extremes: a kernel for slots of 4 bytes, one for slots of 8, and one without slots. */
#include "cuda/kernels/scan_block.cuh"
#include "cuda/kernels/scan_integers.cuh"
#include "cuda/kernels/scan_load.cuh"
#include "cuda/kernels/scan_small.cuh"

template <class Integers, class Floats>
DEVICE void scan(const scan_arguments &a)
{
    await_earlier_kernels();
    load_early<typename Integers::Slot>(a);
    if (a.op != GPUCORE_SUM)
        block_scan<extreme<typename Integers::Slot>>(a).run();
    else if (type_is_float(a.x.view.type))
        block_scan<Floats>(a).run();
    else
        block_scan<Integers>(a).run();
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 6)
    gpucore_scan_narrow(const scan_arguments __grid_constant__ a)
{
    scan<integer_sum<uint32_t, int64_t>, narrow_float_sum>(a);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 5)
    gpucore_scan_wide(const scan_arguments __grid_constant__ a)
{
    scan<integer_sum<uint64_t, int128>, wide_float_sum>(a);
}

extern "C" __global__ void __launch_bounds__(SMALL_THREADS, 4)
    gpucore_scan_small(const scan_arguments __grid_constant__ a)
{
    await_earlier_kernels();
    if (a.x.size == 1)
        small_extremes<1>(a).run();
    else
        small_extremes<2>(a).run();
}
