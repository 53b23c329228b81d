/* The library beside a caller's own CUDA: its memory, streams and kernels, cuBLAS and cuFFT. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/harness.h"

enum { COUNT = 1 << 16, THREADS = 256, NEWEST_SONAME = 15 };

extern const unsigned char gpucore_fatbin_interop_kernel[];

#define assert_cuda(call) assert_int_equal(call, 0)

static void launch_own_kernel(cudaLibrary_t library, cudaStream_t stream, int *values)
{
    cudaKernel_t kernel = NULL;
    int count = COUNT;
    assert_cuda(cudaLibraryGetKernel(&kernel, library, "count_up_late"));
    assert_cuda(cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){THREADS, 1, 1}, (void *[]){&values, &count},
                                 0, stream));
}

/* Fills with 1, lets the kernel add the index, doubles, lets it add the index again, and sums. */
static void alternate_with_own_kernel(gpucore_queue *queue, cudaStream_t stream)
{
    cudaLibrary_t library = NULL;
    int *values = NULL;
    assert_cuda(cudaLibraryLoadData(&library, gpucore_fatbin_interop_kernel, NULL, NULL, 0, NULL, NULL, 0));
    assert_cuda(cudaMalloc((void **)&values, COUNT * sizeof *values));
    const gpucore_view all = GPUCORE_VECTOR(values, COUNT);
    const int one = 1;
    /* The first round loads kernels, which makes the device wait and would hide a fault of order. */
    for (int round = 0; round < 2; round++) {
        int64_t total = 0;
        assert_ok(gpucore_copy(queue, all, GPUCORE_SCALAR(&one)));
        launch_own_kernel(library, stream, values);
        assert_ok(gpucore_add(queue, all, all, all));
        launch_own_kernel(library, stream, values);
        assert_ok(gpucore_sum(queue, GPUCORE_SCALAR(&total), all));
        assert_int_equal(total, (int64_t)2 * COUNT + (int64_t)3 * COUNT * (COUNT - 1) / 2);
    }
    assert_cuda(cudaFree(values));
    assert_cuda(cudaLibraryUnload(library));
}

static void follows_kernels_on_the_default_stream(gpucore_queue *queue)
{
    alternate_with_own_kernel(queue, NULL);
}

static void shares_the_callers_stream(gpucore_queue *queue)
{
    cudaStream_t own = NULL;
    gpucore_queue *stream = NULL;
    assert_cuda(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
    assert_ok(gpucore_open_stream(queue, &stream, own));
    alternate_with_own_kernel(stream, own);
    assert_ok(gpucore_close(stream));
    assert_cuda(cudaStreamDestroy(own));
}

static void takes_pitched_and_managed_memory(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_U16, 37, 101, TEST_UNIFORM);
    const gpucore_view back = test_matrix(x.type, x.rows, x.cols);
    void *pitched = NULL;
    void *managed = NULL;
    size_t pitch = 0;
    assert_cuda(cudaMallocPitch(&pitched, &pitch, x.row_stride_bytes, x.rows));
    assert_cuda(cudaMallocManaged(&managed, x.rows * x.row_stride_bytes, cudaMemAttachGlobal));
    memcpy(managed, x.data, x.rows * x.row_stride_bytes);
    assert_ok(gpucore_copy(queue, gpucore_pitched(x.type, pitched, x.rows, x.cols, pitch),
                           gpucore_matrix(x.type, managed, x.rows, x.cols)));
    assert_cuda(cudaMemcpy2D(back.data, back.row_stride_bytes, pitched, pitch, x.row_stride_bytes, x.rows,
                             cudaMemcpyDeviceToHost));
    assert_same(back, x);
    assert_cuda(cudaFree(pitched));
    assert_cuda(cudaFree(managed));
}

/* NULL where the library is not installed. It is loaded at run time, so that the build does not need it. */
static void *open_library(const char *stem)
{
    void *library = NULL;
    for (int version = NEWEST_SONAME; version > 0 && !library; version--) {
        char name[64];
        (void)snprintf(name, sizeof name, "lib%s.so.%d", stem, version);
        library = dlopen(name, RTLD_NOW);
    }
    return library;
}

static void find_function(void *library, const char *name, void *pointer_to_function)
{
    void *symbol = dlsym(library, name);
    assert_non_null(symbol);
    memcpy(pointer_to_function, &symbol, sizeof symbol);
}

/* On small integers cuBLAS is exact too, so that its matrix times a vector must match bit for bit. */
static void agrees_with_cublas_on_one_stream(gpucore_queue *queue)
{
    enum { ROWS = 300, COLS = 500, TRANSPOSE = 1 };
    void *library = open_library("cublas");
    if (!library)
        skip();
    int (*create)(void **);
    int (*set_stream)(void *, void *);
    int (*multiply)(void *, int, int, int, const double *, const void *, int, const void *, int,
                    const double *, void *, int);
    int (*destroy)(void *);
    find_function(library, "cublasCreate_v2", &create);
    find_function(library, "cublasSetStream_v2", &set_stream);
    find_function(library, "cublasDgemv_v2", &multiply);
    find_function(library, "cublasDestroy_v2", &destroy);

    const gpucore_view matrix = test_output(GPUCORE_F64, ROWS, COLS, TEST_AT(TEST_DEVICE));
    const gpucore_view vector = gpucore_window(matrix, 7, 0, 1, COLS);
    const gpucore_view theirs = test_output(GPUCORE_F64, 1, ROWS, TEST_AT(TEST_DEVICE));
    const gpucore_view ours = test_output(GPUCORE_F64, 1, ROWS, TEST_AT(TEST_DEVICE));
    const gpucore_view bytes =
        test_place(test_random(GPUCORE_U8, ROWS, COLS, TEST_UNIFORM), TEST_AT(TEST_DEVICE));
    gpucore_queue *stream = NULL;
    void *handle = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_cuda(create(&handle));
    assert_cuda(set_stream(handle, gpucore_native_stream(stream)));

    assert_ok(gpucore_copy(stream, matrix, bytes));
    assert_cuda(multiply(handle, TRANSPOSE, COLS, ROWS, &(double){1}, matrix.data, COLS, vector.data, 1,
                         &(double){0}, theirs.data, 1));
    assert_ok(gpucore_dot(stream, ours, matrix, vector, &(gpucore_reduce_options){.axis = GPUCORE_PER_ROW}));
    assert_ok(gpucore_close(stream));
    assert_cuda(destroy(handle));
    assert_same(theirs, test_fetch(ours));
}

/* The power spectrum of a tone, from the two fields of cuFFT's complex numbers, peaks at its frequency. */
static void finds_the_peak_of_a_cufft_spectrum(gpucore_queue *queue)
{
    enum { SAMPLES = 4096, BINS = SAMPLES / 2 + 1, FREQUENCY = 441, REAL_TO_COMPLEX = 0x2a };
    void *library = open_library("cufft");
    if (!library)
        skip();
    int (*plan_of)(int *, int, int, int);
    int (*set_stream)(int, void *);
    int (*transform)(int, void *, void *);
    int (*destroy)(int);
    find_function(library, "cufftPlan1d", &plan_of);
    find_function(library, "cufftSetStream", &set_stream);
    find_function(library, "cufftExecR2C", &transform);
    find_function(library, "cufftDestroy", &destroy);

    const gpucore_view tone = test_matrix(GPUCORE_I16, 1, SAMPLES);
    for (size_t i = 0; i < SAMPLES; i++)
        test_set_double(tone, 0, i, 1000 * sin(2 * M_PI * FREQUENCY * (double)i / SAMPLES));
    const gpucore_view signal = test_output(GPUCORE_F32, 1, SAMPLES, TEST_AT(TEST_DEVICE));
    const gpucore_view spectrum = test_output(GPUCORE_F32, BINS, 2, TEST_AT(TEST_DEVICE));
    const gpucore_view real = gpucore_window(spectrum, 0, 0, BINS, 1);
    const gpucore_view imaginary = gpucore_window(spectrum, 0, 1, BINS, 1);
    gpucore_queue *stream = NULL;
    int plan = 0;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_cuda(plan_of(&plan, SAMPLES, REAL_TO_COMPLEX, 1));
    assert_cuda(set_stream(plan, gpucore_native_stream(stream)));

    int64_t peak = -1;
    assert_ok(gpucore_copy(stream, signal, tone));
    assert_cuda(transform(plan, signal.data, spectrum.data));
    assert_ok(gpucore_map(stream, GPUCORE_MULTIPLY, real, real, real));
    assert_ok(gpucore_fma(stream, real, imaginary, imaginary, real));
    assert_ok(gpucore_reduce(stream, GPUCORE_ARGMAX, GPUCORE_SCALAR(&peak), real, NULL));
    assert_ok(gpucore_close(stream));
    assert_cuda(destroy(plan));
    assert_int_equal(peak, FREQUENCY);
}

static void replay_once(cudaStream_t stream)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphInstantiate(&runnable, graph, 0));
    assert_cuda(cudaGraphLaunch(runnable, stream));
    assert_cuda(cudaStreamSynchronize(stream));
    assert_cuda(cudaGraphExecDestroy(runnable));
    assert_cuda(cudaGraphDestroy(graph));
}

static void takes_memory_that_a_graph_allocates(gpucore_queue *queue)
{
    const gpucore_view total = test_output(GPUCORE_I32, 1, 1, TEST_AT(TEST_PINNED));
    const int three = 3;
    int *values = NULL;
    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    cudaStream_t native = gpucore_native_stream(stream);
    assert_cuda(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaMallocAsync((void **)&values, (COUNT + 1) * sizeof *values, native));
    assert_ok(gpucore_copy(stream, GPUCORE_VECTOR(values, COUNT + 1), GPUCORE_SCALAR(&three)));
    const gpucore_view most = GPUCORE_VECTOR(values, COUNT);
    assert_ok(gpucore_add(stream, most, most, GPUCORE_SCALAR(values + COUNT)));
    assert_ok(gpucore_sum(stream, total, most));
    assert_cuda(cudaFreeAsync(values, native));
    replay_once(native);
    assert_ok(gpucore_close(stream));
    assert_int_equal(*(int *)total.data, 6 * COUNT);
}

/* Such a capture bars every thread from the default stream. */
static void spares_the_capture_of_a_blocking_stream(gpucore_queue *queue)
{
    gpucore_queue *automatic = NULL;
    gpucore_event *event = NULL;
    cudaStream_t native = NULL;
    assert_ok(gpucore_open(&automatic, NULL));
    assert_ok(gpucore_event_create(queue, &event));
    int *pinned = gpucore_alloc(automatic, GPUCORE_PINNED, 3, sizeof *pinned);
    memcpy(pinned, (int[]){20, 22, 1}, 3 * sizeof *pinned);
    assert_cuda(cudaStreamCreate(&native));
    assert_cuda(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaMemsetAsync(pinned + 2, 0, sizeof *pinned, native));

    int total = 0;
    assert_ok(gpucore_sum(automatic, GPUCORE_SCALAR(&total), GPUCORE_VECTOR(pinned, 2)));
    assert_int_equal(total, 42);
    assert_status(gpucore_wait(queue), GPUCORE_ERROR_UNSUPPORTED);
    assert_status(gpucore_record(queue, event), GPUCORE_ERROR_UNSUPPORTED);
    assert_status(gpucore_run_after(queue, event), GPUCORE_ERROR_UNSUPPORTED);
    replay_once(native);
    assert_int_equal(pinned[2], 0);
    assert_cuda(cudaStreamDestroy(native));
    gpucore_event_destroy(event);
    assert_ok(gpucore_close(automatic));
}

int main(void)
{
    enum { ON_A_GPU = TEST_CUDA_ONLY | TEST_NO_WORK };
    static const test_case cases[] = {
        TEST_WITH(follows_kernels_on_the_default_stream, ON_A_GPU),
        TEST_WITH(shares_the_callers_stream, ON_A_GPU),
        TEST_WITH(takes_pitched_and_managed_memory, ON_A_GPU),
        TEST_WITH(agrees_with_cublas_on_one_stream, ON_A_GPU),
        TEST_WITH(finds_the_peak_of_a_cufft_spectrum, ON_A_GPU),
        TEST_WITH(takes_memory_that_a_graph_allocates, ON_A_GPU),
        TEST_WITH(spares_the_capture_of_a_blocking_stream, ON_A_GPU),
    };
    return test_main(cases, COUNT_OF(cases));
}
