/* Times public calls beside their peers and the measured ceilings. A benchmark program is a list of rows:
 *
 *     static int sum(bench_call *call)
 *     {
 *         return gpucore_sum(call->queue, call->out, call->x);
 *     }
 *
 *     int main(int argc, char **argv)
 *     {
 *         bench_start(argc, argv);
 *         if (bench_row("G1", BENCH_GPU, "sum f32, 1 GiB")) {
 *             bench_call call = {.x = bench_input(GPUCORE_F32, 1, BENCH_GPU_BYTES / 4, BENCH_NORMAL),
 *                                .out = bench_output(GPUCORE_F32, 1, 1)};
 *             bench_ours(sum, &call, BENCH_GPU_BYTES);
 *             bench_peer("CUB", BENCH_CUDA_PEER(cub_sum), &call);
 *             bench_python("PyTorch", "x.sum()", &call);
 *             bench_target(1.0, BENCH_BEST_PEER);
 *         }
 *         return bench_finish();
 *     }
 *
 * and in bench/NAME_peers.cu:
 *
 *     extern "C" int cub_sum(bench_call *call)
 *     {
 *         return cub::DeviceReduce::Sum(call->scratch, call->scratch_bytes, (float *)call->x.data,
 *                                       (float *)call->out.data, call->x.cols, (cudaStream_t)call->stream);
 *     }
 *
 * `bench/NAME --help` lists the options. A benchmark that cannot go on prints why and exits. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <gpucore.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The usual sizes of input. */
#define BENCH_GPU_BYTES ((size_t)1 << 30)
#define BENCH_DRAM_BYTES ((size_t)1 << 28)
#define BENCH_CACHED_COUNT ((size_t)100000)

void bench_start(int argc, char **argv);
/* Prints the totals. The status is 1 if a call failed or gave a wrong result; a missed target is no failure.
 */
int bench_finish(void);

/* ---- Rows ---- */

typedef enum bench_mode {
    BENCH_CORE,         /* one CPU thread; host data */
    BENCH_ALL_CORES,    /* every CPU thread; host data */
    BENCH_GPU,          /* a CUDA stream, with calls back to back; device data */
    BENCH_GPU_BLOCKING, /* a blocking CUDA queue, so peers must wait for their results too; device data */
    BENCH_AUTO,         /* a blocking GPUCORE_AUTO queue on a machine with a GPU; host data */
    BENCH_MODE_COUNT
} bench_mode;

/* Frees the last row's data and starts another. False if it is not selected, or needs a missing GPU.
 * `target` is its id in doc/performance.md, or "-". */
bool bench_row(const char *target, bench_mode mode, const char *name_format, ...)
    __attribute__((format(printf, 3, 4)));

/* The target of rows whose program matches them with the command line itself. */
#define BENCH_SWEEP "S"

/* For a peer that is this library in another mode. */
gpucore_queue *bench_queue(bench_mode mode);

/* ---- Data, which lasts until the next row ---- */

typedef enum bench_distribution {
    BENCH_UNIFORM, /* floats in [0, 1); integers over their whole range */
    BENCH_NORMAL,  /* floats about 0 with deviation 1; integers about 100 with deviation 20 */
    BENCH_WIDE,    /* every exponent as likely, from subnormal to where sums would overflow; either sign */
    BENCH_CONSTANT /* ones */
} bench_distribution;

typedef enum bench_memory { BENCH_HOST, BENCH_PINNED, BENCH_DEVICE } bench_memory;

/* Moves the inputs and outputs that this row makes from now on out of its mode's usual memory. */
void bench_use_memory(bench_memory memory);

/* Dense matrices. Each input is drawn afresh; in host memory it repeats after 2^22 elements. */
gpucore_view bench_input(gpucore_type type, size_t rows, size_t cols, bench_distribution distribution);
gpucore_view bench_output(gpucore_type type, size_t rows, size_t cols);
/* A copy of a dense host view: offsets, edges, taps. */
gpucore_view bench_upload(gpucore_view values);

const char *bench_type_name(gpucore_type type);
size_t bench_type_size(gpucore_type type);

/* ---- Contenders ---- */

/* Every view that a call uses belongs here (weights, offsets and edges too), so that the harness can repeat
 * the call on other memory to check it. Outputs must not be inputs. */
typedef struct bench_call {
    gpucore_view out, second_out;
    gpucore_view x, y, z;
    gpucore_op op;
    const void *context; /* anything else */

    /* Set by the harness. */
    gpucore_queue *queue;
    void *stream; /* the cudaStream_t of BENCH_GPU, for peers in any GPU mode */
    /* A peer's first call has no scratch. If it sets scratch_bytes, as CUB does, later calls get that much,
     * on the device in a GPU mode. */
    void *scratch;
    size_t scratch_bytes;
} bench_call;

/* Returns 0 on success. */
typedef int bench_function(bench_call *call);

/* Times the library; speeds in this row are `bytes` over the time. It then compares the outputs bit for bit
 * with those of the CPU backend, or of its scalar path in a CPU mode. */
void bench_ours(bench_function *function, const bench_call *call, size_t bytes);

/* Times a peer, after bench_ours, and prints how far its `out` is from ours. NULL is a peer that is absent.
 */
void bench_peer(const char *name, bench_function *function, const bench_call *call);

/* For up to three close rivals that need no scratch, where the machine's speed drifts: times them in turns.
 * The next bench_ours or bench_peer of each reports that time. */
void bench_time_in_turns(bench_function *const *functions, size_t count, const bench_call *call);

/* With --python, times a Python expression. It sees x, y, z and out as 1-D or 2-D arrays (CUDA tensors where
 * the view is on the device), and np, torch, ndimage and fast_histogram. */
void bench_python(const char *name, const char *expression, const bench_call *call);

/* Enters a time that the row measured itself. The first in a row without bench_ours is the library's. */
void bench_record(const char *name, double seconds);
double bench_now(void);

#ifdef GPUCORE_HAVE_CUDA
#define BENCH_CUDA_PEER(function) (function)
#else
#define BENCH_CUDA_PEER(function) NULL
#endif

/* A function of a shared library, or NULL if this machine lacks it: bench_symbol("openblas", "cblas_sdot").
 * Peers found this way (OpenBLAS, cuBLAS, NPP) need nothing at build time. OpenBLAS gets one thread. */
void *bench_symbol(const char *library, const char *name);

/* NPP's NppStreamContext, for the stream of BENCH_GPU. */
typedef struct bench_npp_context {
    void *stream;
    int device, multiprocessors, threads_per_multiprocessor, threads_per_block;
    size_t shared_memory_per_block;
    int major, minor;
    unsigned stream_flags;
    int reserved;
} bench_npp_context;

/* A slow query: call it once a row, and only under GPUCORE_HAVE_CUDA. */
bench_npp_context bench_npp(void);

/* ---- Targets ---- */

#define BENCH_BEST_PEER "the best peer"
#define BENCH_READ_CEILING "the read ceiling"
#define BENCH_COPY_CEILING "the copy ceiling" /* counts bytes read and written */

/* The library should be `ratio` times as fast as `rival`: a peer's name or one of the three above. */
void bench_target(double ratio, const char *rival);
void bench_target_seconds(double most);

#ifdef __cplusplus
}
#endif

#endif
