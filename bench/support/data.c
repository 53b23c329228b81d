/* The memory of the current row. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "support/draw.h"
#include "support/parts.h"

enum { MOST_BLOCKS = 64, CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static struct block {
    bench_memory memory;
    char *bytes;
    size_t size;
} blocks[MOST_BLOCKS];
static size_t block_count;
static bench_memory current_memory;

/* In the order of gpucore_type. */
static const struct {
    const char *name;
    size_t size;
} types[] = {{"i8", 1},  {"u8", 1},  {"i16", 2}, {"u16", 2},  {"i32", 4}, {"u32", 4},
             {"i64", 8}, {"u64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}};

const char *bench_type_name(gpucore_type type)
{
    return types[type - GPUCORE_I8].name;
}

size_t bench_type_size(gpucore_type type)
{
    return types[type - GPUCORE_I8].size;
}

/* Large blocks ask for huge pages, as NumPy's arrays do. */
static void *host_allocate(size_t size)
{
    void *bytes = NULL;
    if (posix_memalign(&bytes, size < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE, size) != 0)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(bytes, size, MADV_HUGEPAGE);
    return bytes;
}

void *row_allocate(bench_memory memory, size_t bytes)
{
    if (block_count == MOST_BLOCKS)
        give_up("a row may hold %d blocks of memory", MOST_BLOCKS);
    gpucore_memory kind = memory == BENCH_DEVICE ? GPUCORE_DEVICE : GPUCORE_PINNED;
    void *block = memory == BENCH_HOST ? host_allocate(bytes)
                                       : gpucore_alloc(bench_queue(BENCH_GPU_BLOCKING), kind, bytes, 1);
    if (!block)
        give_up("no memory for %zu bytes", bytes);
    blocks[block_count++] = (struct block){memory, block, bytes};
    return block;
}

void release_row_data(void)
{
    while (block_count > 0) {
        struct block *block = &blocks[--block_count];
        if (block->memory == BENCH_HOST)
            free(block->bytes);
        else if (gpucore_free(bench_queue(BENCH_GPU_BLOCKING), block->bytes) != GPUCORE_OK)
            give_up("%s", gpucore_last_error());
    }
}

void bench_use_memory(bench_memory memory)
{
    current_memory = memory;
}

size_t span_bytes(gpucore_view view)
{
    if (view.rows == 0 || view.cols == 0)
        return 0;
    return (view.rows - 1) * view.row_stride_bytes + (view.cols - 1) * view.col_stride_bytes +
           bench_type_size(view.type);
}

bool is_on_device(gpucore_view view)
{
    for (size_t i = 0; i < block_count; i++)
        if ((uintptr_t)view.data - (uintptr_t)blocks[i].bytes < blocks[i].size)
            return blocks[i].memory == BENCH_DEVICE;
    return false;
}

#ifdef GPUCORE_HAVE_CUDA
static void finish_on_device(int error)
{
    if (error == cudaSuccess)
        error = (int)cudaDeviceSynchronize();
    if (error != cudaSuccess)
        give_up("preparing device data: %s", cudaGetErrorString((cudaError_t)error));
}
#endif

static void transfer(void *to, const void *from, size_t bytes)
{
#ifdef GPUCORE_HAVE_CUDA
    if (mode_uses_gpu(row_mode())) {
        finish_on_device((int)cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
        return;
    }
#endif
    memcpy(to, from, bytes);
}

void fill_bytes(gpucore_view view, int byte)
{
#ifdef GPUCORE_HAVE_CUDA
    if (is_on_device(view)) {
        finish_on_device((int)cudaMemset(view.data, byte, span_bytes(view)));
        return;
    }
#endif
    if (view.data)
        memset(view.data, byte, span_bytes(view));
}

void *readable_bytes(gpucore_view view, size_t bytes)
{
    if (!is_on_device(view))
        return view.data;
    void *copy = row_allocate(BENCH_PINNED, bytes);
    transfer(copy, view.data, bytes);
    return copy;
}

gpucore_view bench_output(gpucore_type type, size_t rows, size_t cols)
{
    return gpucore_matrix(type, row_allocate(current_memory, rows * cols * bench_type_size(type)), rows,
                          cols);
}

gpucore_view bench_upload(gpucore_view values)
{
    gpucore_view copy = bench_output(values.type, values.rows, values.cols);
    transfer(copy.data, values.data, span_bytes(copy));
    return copy;
}

gpucore_view bench_input(gpucore_type type, size_t rows, size_t cols, bench_distribution distribution)
{
    uint64_t seed = (uint64_t)(block_count + 1) << 40;
    gpucore_view x = bench_output(type, rows, cols);
#ifdef GPUCORE_HAVE_CUDA
    if (current_memory == BENCH_DEVICE) {
        finish_on_device(device_draw(x, distribution, seed));
        return x;
    }
#endif
    for (size_t i = 0; i < rows * cols && i < TILE_COUNT; i++)
        store_bits(x, i, draw(type, distribution, seed + i));
    size_t tile = TILE_COUNT * bench_type_size(type), total = span_bytes(x);
    for (size_t at = tile; at < total; at += tile)
        memcpy((char *)x.data + at, x.data, total - at < tile ? total - at : tile);
    return x;
}
