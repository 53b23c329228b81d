/*
 * The program's own CUDA kernel draws a Julia set, and the library takes its histogram on the same stream.
 *
 *     julia [IMAGE.ppm]
 *
 * The histogram spreads the colours evenly over the picture, which goes to julia.ppm by default. Without a
 * GPU, a loop on the host draws instead, and the rest is unchanged.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr unsigned WIDTH = 1200, HEIGHT = 750, PIXELS = WIDTH * HEIGHT;
constexpr unsigned LEVELS = 256, INSIDE = LEVELS - 1;
constexpr unsigned THREADS = 256;

/* How many steps of z = z * z + c the pixel's point takes to escape, or INSIDE. */
__host__ __device__ static uint8_t escape_time(unsigned pixel)
{
    const float scale = 3.2F / WIDTH;
    float x = (static_cast<float>(pixel % WIDTH) - WIDTH / 2) * scale;
    float y = (HEIGHT / 2 - static_cast<float>(pixel / WIDTH)) * scale;
    unsigned steps = 0;
    for (; steps < INSIDE && x * x + y * y < 4; steps++) {
        const float next_x = x * x - y * y - 0.8F;
        y = 2 * x * y + 0.156F;
        x = next_x;
    }
    return static_cast<uint8_t>(steps);
}

__global__ static void draw(uint8_t *times)
{
    const unsigned pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel < PIXELS)
        times[pixel] = escape_time(pixel);
}

static void check(bool succeeded, const char *cause)
{
    if (!succeeded) {
        fprintf(stderr, "julia: %s\n", cause);
        exit(EXIT_FAILURE);
    }
}

static void check(gpucore_status status)
{
    check(status == GPUCORE_OK, gpucore_last_error());
}

/* Fills `times` and `counts` on the host, and returns whether a GPU did the work. */
static bool draw_and_count(uint8_t *times, uint32_t *counts)
{
    gpucore_queue *queue = nullptr;
    gpucore_queue *stream = nullptr;
    gpucore_queue_info info;
    check(gpucore_open(&queue, nullptr));
    check(gpucore_query(queue, &info));
    check(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    uint8_t *drawn = static_cast<uint8_t *>(gpucore_alloc(stream, GPUCORE_DEVICE, PIXELS, 1));
    check(drawn != nullptr, gpucore_last_error());

    if (info.backend == GPUCORE_CUDA) {
        draw<<<(PIXELS + THREADS - 1) / THREADS, THREADS, 0,
               static_cast<cudaStream_t>(gpucore_native_stream(stream))>>>(drawn);
        const cudaError_t launched = cudaGetLastError();
        check(launched == cudaSuccess, cudaGetErrorString(launched));
    } else {
        for (unsigned pixel = 0; pixel < PIXELS; pixel++)
            drawn[pixel] = escape_time(pixel);
    }
    check(gpucore_histogram(stream, GPUCORE_VECTOR(counts, LEVELS), GPUCORE_VECTOR(drawn, PIXELS),
                            gpucore_integer_bins(), nullptr));
    check(gpucore_copy(stream, GPUCORE_VECTOR(times, PIXELS), GPUCORE_VECTOR(drawn, PIXELS)));

    check(gpucore_free(stream, drawn));
    check(gpucore_close(stream));
    check(gpucore_close(queue));
    return info.backend == GPUCORE_CUDA;
}

/* A time's colour goes from blue through gold to white with the share of pixels that escape sooner. */
static void write_image(const char *path, const uint8_t *times, const uint32_t *counts)
{
    uint8_t palette[LEVELS][3] = {};
    uint32_t sooner = 0;
    for (unsigned level = 0; level < INSIDE; sooner += counts[level++]) {
        const double share = static_cast<double>(sooner) / (PIXELS - counts[INSIDE]);
        const double glow = share * share * share;
        palette[level][0] = static_cast<uint8_t>(255 * glow * (2 - glow));
        palette[level][1] = static_cast<uint8_t>(20 + 235 * glow);
        palette[level][2] = static_cast<uint8_t>(50 + 60 * share + 145 * glow * glow * glow * glow);
    }
    FILE *file = fopen(path, "wb");
    check(file != nullptr, "cannot create the image");
    fprintf(file, "P6\n%u %u\n255\n", WIDTH, HEIGHT);
    for (unsigned pixel = 0; pixel < PIXELS; pixel++)
        fwrite(palette[times[pixel]], 1, sizeof *palette, file);
    check(!ferror(file) && fclose(file) == 0, "cannot write the image");
}

int main(int argc, char **argv)
{
    static uint8_t times[PIXELS];
    uint32_t counts[LEVELS];
    const char *path = argc > 1 ? argv[1] : "julia.ppm";
    const bool on_gpu = draw_and_count(times, counts);

    uint32_t recounted[LEVELS] = {};
    for (const uint8_t time : times)
        recounted[time]++;
    check(memcmp(counts, recounted, sizeof counts) == 0, "the histogram does not match the picture");
    write_image(path, times, counts);

    printf("%s: %u x %u, drawn on the %s\n", path, WIDTH, HEIGHT, on_gpu ? "GPU" : "CPU");
    for (unsigned first = 0, end = 2; first < INSIDE; first = end, end *= 2) {
        const unsigned last = end < LEVELS ? end - 1 : INSIDE - 1;
        uint32_t pixels = 0;
        for (unsigned level = first; level <= last; level++)
            pixels += counts[level];
        printf("  %7u pixels escape in %3u to %3u steps\n", pixels, first, last);
    }
    printf("  %7u pixels stay\n", counts[INSIDE]);
    return EXIT_SUCCESS;
}
