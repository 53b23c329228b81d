/* Launches a selection. */
#include "cuda/kernels/select.h"
#include "cuda/launch.h"
#include "cuda/scan.h"

extern const unsigned char gpucore_fatbin_select[];

enum {
    MOST_BLOCKS = 1 << 17,   /* bounds the scratch: a longer selection takes several launches */
    PREFETCH_BYTES = 1 << 20 /* of the mask; gains 2 to 4% on an H100 */
};

typedef struct select_scratch {
    size_t carry;
    uint64_t notices[];
} select_scratch;

gpucore_status gpucore_cuda_select(gpucore_lane *lane, const gpucore_select_job *job)
{
    static const gpucore_kernel in_tiles = {gpucore_fatbin_select, "gpucore_select_tiles", SELECT_THREADS};
    static const gpucore_kernel in_bands = {gpucore_fatbin_select, "gpucore_select_bands",
                                            SELECT_BAND_THREADS};
    const bool turns = select_can_turn(&job->mask, &job->x);
    const gpucore_kernel *kernel = turns ? &in_bands : &in_tiles;
    const size_t tile = turns ? 32 * job->mask.cols : SELECT_TILE;
    const size_t size = job->out.cols ? type_size(job->x.type) : 0;
    select_arguments a = {.job = *job,
                          .faults = lane->faults,
                          .prefetch_distance = view_is_dense(&job->mask) ? PREFETCH_BYTES : 0};
    const size_t shared_bytes =
        turns ? SELECT_BAND_THREADS * SELECT_SQUARE_PITCH(size) : SELECT_TILE * size + sizeof(uint32_t);
    const size_t tiles = divide_up(view_count(&job->mask), tile);
    if (tiles <= 1)
        return gpucore_cuda_launch_early(lane, kernel, 1, shared_bytes, &a, NULL);

    const bool is_packed = view_is_dense(&job->mask) && (uintptr_t)job->mask.data % 16 == 0;
    a.votes = !is_packed && gpucore_cuda_is_pinned(lane, job->mask.data);
    const size_t most =
        min_size(MOST_BLOCKS, max_size(gpucore_cuda_scratch_allowance(lane) / sizeof(uint64_t), 1));
    void *memory = NULL;
    gpucore_status status = gpucore_cuda_scratch(
        lane, sizeof(select_scratch) + min_size(tiles, most) * sizeof(uint64_t), &memory);
    select_scratch *scratch = memory;
    for (size_t done = 0; done < tiles && !status; done += most) {
        const size_t blocks = min_size(tiles - done, most);
        a.first = done * tile;
        a.job.carried = done ? a.job.carry : job->carried;
        a.job.carry = done + blocks < tiles ? &scratch->carry : job->carry;
        status = gpucore_cuda_open_board(lane, scratch->notices, blocks * sizeof(uint64_t), &a.board);
        status = status ? status
                        : gpucore_cuda_launch_early(lane, kernel, (unsigned)blocks, shared_bytes, &a, NULL);
    }
    return status;
}
