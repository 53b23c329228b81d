/*
 * Histogram equalisation of a grey image, queued on a stream from start to finish: a histogram, its prefix
 * sums, and a look-up. The image stays on the device, and the host waits once.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1920, HEIGHT = 1080, LEVELS = 256 };

static void check(gpucore_status status)
{
    if (status == GPUCORE_OK)
        return;
    fprintf(stderr, "%s\n", gpucore_last_error());
    exit(EXIT_FAILURE);
}

static void *allocate(gpucore_queue *queue, gpucore_memory kind, size_t count, size_t size)
{
    void *const memory = gpucore_alloc(queue, kind, count, size);
    check(memory ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY);
    return memory;
}

/* Hills in fog: every pixel lies between 100 and 150. */
static void draw(uint8_t *pixels)
{
    for (size_t y = 0; y < HEIGHT; y++)
        for (size_t x = 0; x < WIDTH; x++)
            pixels[y * WIDTH + x] = (uint8_t)(100 + y * 30 / HEIGHT + (x * x / 4000 + y) % 400 / 19);
}

/* Each level becomes 255 times the share of the pixels that are no brighter. */
static void equalise(gpucore_queue *queue, gpucore_view image)
{
    double *const counts = allocate(queue, GPUCORE_DEVICE, LEVELS, sizeof *counts);
    uint8_t *const levels = allocate(queue, GPUCORE_DEVICE, LEVELS, sizeof *levels);
    const gpucore_view histogram = GPUCORE_VECTOR(counts, LEVELS);
    const gpucore_view table = GPUCORE_VECTOR(levels, LEVELS);
    const double scale = (LEVELS - 1.0) / (double)(image.rows * image.cols);

    check(gpucore_histogram(queue, histogram, image, gpucore_integer_bins(), NULL));
    check(gpucore_scan(queue, GPUCORE_SUM, histogram, histogram, NULL));
    check(gpucore_map(queue, GPUCORE_MULTIPLY, histogram, histogram, GPUCORE_SCALAR(&scale)));
    check(gpucore_copy(queue, table, histogram));
    check(gpucore_lookup(queue, image, table, image));
    check(gpucore_free(queue, counts));
    check(gpucore_free(queue, levels));
}

/* Prints the share of the pixels in each quarter of the range, and returns whether all are near a quarter. */
static bool report(const char *title, const uint8_t *pixels)
{
    size_t quarters[4] = {0};
    for (size_t i = 0; i < (size_t)WIDTH * HEIGHT; i++)
        quarters[pixels[i] / (LEVELS / 4)]++;
    bool even = true;
    printf("%-6s", title);
    for (size_t i = 0; i < 4; i++) {
        const double percent = 100.0 * (double)quarters[i] / (WIDTH * HEIGHT);
        printf("  %3zu-%3zu: %4.1f%%", i * LEVELS / 4, (i + 1) * LEVELS / 4 - 1, percent);
        even = even && percent > 20 && percent < 30;
    }
    printf("\n");
    return even;
}

int main(void)
{
    gpucore_queue *queue, *stream;
    check(gpucore_open(&queue, NULL));
    check(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    uint8_t *const on_host = allocate(stream, GPUCORE_PINNED, HEIGHT, WIDTH);
    uint8_t *const on_device = allocate(stream, GPUCORE_DEVICE, HEIGHT, WIDTH);
    const gpucore_view picture = GPUCORE_MATRIX(on_host, HEIGHT, WIDTH);
    const gpucore_view image = GPUCORE_MATRIX(on_device, HEIGHT, WIDTH);

    draw(on_host);
    report("before", on_host);
    check(gpucore_copy(stream, image, picture));
    equalise(stream, image);
    check(gpucore_copy(stream, picture, image));
    check(gpucore_wait(stream));
    const bool even = report("after", on_host);

    check(gpucore_free(stream, on_host));
    check(gpucore_free(stream, on_device));
    check(gpucore_close(stream));
    check(gpucore_close(queue));
    return even ? EXIT_SUCCESS : EXIT_FAILURE;
}
