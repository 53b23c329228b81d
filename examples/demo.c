/*
 * A tour of the library on any file: its byte histogram, then an addition and an exact sum, on each
 * backend that this machine has.
 *
 *     demo [FILE]
 *
 * Without a file, the program reads itself.
 */
#include <errno.h>
#include <fcntl.h>
#include <gpucore.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BYTE_VALUES = 256, BARS = 16, BAR_WIDTH = 56, FLOATS = 1 << 24, TRIES = 3 };

typedef struct results {
    uint64_t counts[BYTE_VALUES];
    float sum;
} results;

typedef struct tour {
    gpucore_queue *queue;
    gpucore_view file, a, b, total;
    results found;
} tour;

static void check(gpucore_status status)
{
    if (status != GPUCORE_OK) {
        fprintf(stderr, "demo: %s\n", gpucore_last_error());
        exit(EXIT_FAILURE);
    }
}

static gpucore_view map_file(const char *path)
{
    struct stat about;
    const int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &about) != 0) {
        fprintf(stderr, "demo: cannot open %s: %s\n", path, strerror(errno));
        exit(EXIT_FAILURE);
    }
    if (!S_ISREG(about.st_mode)) {
        fprintf(stderr, "demo: %s is not a regular file\n", path);
        exit(EXIT_FAILURE);
    }
    const size_t size = (size_t)about.st_size;
    const uint8_t *bytes = size == 0 ? NULL : mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED) {
        fprintf(stderr, "demo: cannot map %s: %s\n", path, strerror(errno));
        exit(EXIT_FAILURE);
    }
    close(descriptor);
    return GPUCORE_VECTOR(bytes, size);
}

/* ---- The three calls ---- */

static gpucore_status count_bytes(tour *work)
{
    return gpucore_histogram(work->queue, GPUCORE_VECTOR(work->found.counts, BYTE_VALUES), work->file,
                             gpucore_integer_bins(), NULL);
}

static gpucore_status add(tour *work)
{
    return gpucore_add(work->queue, work->total, work->a, work->b);
}

static gpucore_status sum(tour *work)
{
    return gpucore_sum(work->queue, GPUCORE_SCALAR(&work->found.sum), work->total);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Prints the best of a few tries, of which the first also loads the kernels. */
static void time_call(const char *name, gpucore_status (*call)(tour *), tour *work, size_t bytes)
{
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        const double start = seconds_now();
        check(call(work));
        const double took = seconds_now() - start;
        best = i == 0 || took < best ? took : best;
    }
    printf("  %-30s %10.3f ms %9.1f GB/s\n", name, 1e3 * best, best > 0 ? 1e-9 * (double)bytes / best : 0);
}

/* ---- One backend ---- */

/* The floats have a row for each time that the start of the file fits into FLOATS. */
static gpucore_view allocate_floats(const tour *work)
{
    const size_t cols = work->file.cols < FLOATS ? work->file.cols : FLOATS;
    const size_t rows = cols == 0 ? 1 : FLOATS / cols;
    float *floats = gpucore_alloc(work->queue, GPUCORE_DEVICE, rows * cols, sizeof *floats);
    check(floats ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY);
    return GPUCORE_MATRIX(floats, rows, cols);
}

static void make_floats(tour *work)
{
    const float largest_byte = 255;
    work->a = allocate_floats(work);
    work->b = allocate_floats(work);
    work->total = allocate_floats(work);
    check(gpucore_copy(work->queue, work->a, gpucore_window(work->file, 0, 0, 1, work->a.cols)));
    check(gpucore_map(work->queue, GPUCORE_DIVIDE, work->a, work->a, GPUCORE_SCALAR(&largest_byte)));
    check(gpucore_map(work->queue, GPUCORE_MULTIPLY, work->b, work->a, work->a));
}

static void print_sum(const char *name, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    printf("  %-30s %13.9g   bits 0x%08" PRIx32 "\n", name, (double)value, bits);
}

static void print_loop_sum(const float *values, size_t count)
{
    float total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i];
    print_sum("a plain C loop's sum", total);
}

static results run_tour(gpucore_queue *queue, gpucore_view file)
{
    gpucore_queue_info info;
    check(gpucore_query(queue, &info));
    if (info.backend == GPUCORE_CUDA) {
        gpucore_device_info device;
        check(gpucore_device_query(info.device, &device));
        printf("\nCUDA: %s\n", device.name);
    } else {
        printf("\nCPU: %s, %u thread%s\n", info.instruction_set, info.threads, info.threads == 1 ? "" : "s");
    }

    tour work = {.queue = queue, .file = file};
    make_floats(&work);
    const size_t count = work.a.rows * work.a.cols;
    time_call("histogram of the mapped file", count_bytes, &work, file.cols);
    time_call("add", add, &work, 3 * count * sizeof(float));
    time_call("sum", sum, &work, count * sizeof(float));
    print_sum("the exact sum, rounded once", work.found.sum);
    if (info.backend == GPUCORE_CPU)
        print_loop_sum(work.total.data, count);

    check(gpucore_free(queue, work.a.data));
    check(gpucore_free(queue, work.b.data));
    check(gpucore_free(queue, work.total.data));
    return work.found;
}

static void print_chart(gpucore_queue *queue, gpucore_view file)
{
    tour work = {.queue = queue, .file = file};
    uint64_t bars[BARS] = {0};
    uint64_t longest = 0;
    check(count_bytes(&work));
    check(gpucore_reduce(queue, GPUCORE_SUM, GPUCORE_VECTOR(bars, BARS),
                         GPUCORE_MATRIX(work.found.counts, BARS, BYTE_VALUES / BARS),
                         &(gpucore_reduce_options){.axis = GPUCORE_PER_ROW}));
    check(gpucore_reduce(queue, GPUCORE_MAX, GPUCORE_SCALAR(&longest), GPUCORE_VECTOR(bars, BARS), NULL));
    for (unsigned bar = 0; bar < BARS; bar++) {
        printf("  %02x-%02x %12" PRIu64 " |", bar * (BYTE_VALUES / BARS),
               (bar + 1) * (BYTE_VALUES / BARS) - 1, bars[bar]);
        for (uint64_t filled = 0; filled < bars[bar] * BAR_WIDTH; filled += longest)
            putchar('#');
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        fprintf(stderr, "usage: demo [FILE]\n");
        return EXIT_FAILURE;
    }
    const gpucore_view file = map_file(argc == 2 ? argv[1] : "/proc/self/exe");
    printf("%s: %zu bytes, by value\n\n", argv[argc - 1], file.cols);

    gpucore_queue *queue = NULL;
    check(gpucore_open(&queue, &(gpucore_options){.backend = GPUCORE_CPU}));
    print_chart(queue, file);
    printf("\nThe file's bytes, repeated to at most %d floats x = byte / 255, are added as x + x * x and "
           "summed.\n",
           FLOATS);
    const results on_cpu = run_tour(queue, file);
    check(gpucore_close(queue));

    if (gpucore_open(&queue, &(gpucore_options){.backend = GPUCORE_CUDA}) != GPUCORE_OK) {
        printf("\nCUDA: not available (%s)\n", gpucore_last_error());
        return EXIT_SUCCESS;
    }
    const results on_gpu = run_tour(queue, file);
    check(gpucore_close(queue));
    const bool same =
        on_cpu.sum == on_gpu.sum && memcmp(on_cpu.counts, on_gpu.counts, sizeof on_cpu.counts) == 0;
    printf("\nThe two backends give %s counts and bits.\n", same ? "the same" : "DIFFERENT");
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
