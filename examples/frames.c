/*
 * Double-buffered frames on two streams. While one stream uploads a frame, brightens it and finds its
 * histogram, the host draws the next frame for the other. An event tells the host when a buffer is free.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 1920, HEIGHT = 1080, FRAMES = 24, BUFFERS = 2, LEVELS = 256, SQUARE_SIDE = 16 };
enum { BACKGROUND = 40, SQUARE = 230, GAIN = 50 };

typedef struct frame_buffer {
    gpucore_queue *stream;
    gpucore_event *done;
    uint8_t *drawn;    /* write-combined: the host writes it and never reads it */
    uint8_t *uploaded; /* on the device */
    uint32_t *counts;  /* pinned, so that the stream writes it without making the host wait */
} frame_buffer;

static void require(bool success)
{
    if (!success) {
        (void)fprintf(stderr, "%s\n", gpucore_last_error());
        exit(EXIT_FAILURE);
    }
}

static frame_buffer open_buffer(gpucore_queue *queue)
{
    frame_buffer buffer = {
        .drawn = gpucore_alloc(queue, GPUCORE_WRITE_COMBINED, HEIGHT, WIDTH),
        .uploaded = gpucore_alloc(queue, GPUCORE_DEVICE, HEIGHT, WIDTH),
        .counts = gpucore_alloc(queue, GPUCORE_PINNED, LEVELS, sizeof(uint32_t)),
    };
    require(buffer.drawn && buffer.uploaded && buffer.counts);
    require(gpucore_open_stream(queue, &buffer.stream, GPUCORE_NEW_STREAM) == GPUCORE_OK);
    require(gpucore_event_create(queue, &buffer.done) == GPUCORE_OK);
    return buffer;
}

/* A bright square that grows from frame to frame. */
static size_t square_side(size_t frame)
{
    return SQUARE_SIDE * (frame + 1);
}

static void draw(uint8_t *pixels, size_t frame)
{
    memset(pixels, BACKGROUND, (size_t)HEIGHT * WIDTH);
    for (size_t row = 0; row < square_side(frame); row++)
        memset(pixels + row * WIDTH, SQUARE, square_side(frame));
}

/* Returns as soon as the work is queued. */
static void submit(const frame_buffer *buffer)
{
    const uint8_t gain = GAIN; /* read during the call, so it may be on the stack */
    const gpucore_view image = GPUCORE_MATRIX(buffer->uploaded, HEIGHT, WIDTH);
    gpucore_queue *stream = buffer->stream;
    require(gpucore_copy(stream, image, GPUCORE_MATRIX(buffer->drawn, HEIGHT, WIDTH)) == GPUCORE_OK);
    require(gpucore_map(stream, GPUCORE_ADD_SATURATED, image, image, GPUCORE_SCALAR(&gain)) == GPUCORE_OK);
    require(gpucore_histogram(stream, GPUCORE_VECTOR(buffer->counts, LEVELS), image, gpucore_integer_bins(),
                              NULL) == GPUCORE_OK);
    require(gpucore_record(stream, buffer->done) == GPUCORE_OK);
}

static bool collect(const frame_buffer *buffer, size_t frame)
{
    require(gpucore_event_wait(buffer->done) == GPUCORE_OK);
    const uint32_t clipped = buffer->counts[LEVELS - 1];
    printf("frame %2zu: %6u pixels clipped\n", frame, clipped);
    return clipped == square_side(frame) * square_side(frame) &&
           buffer->counts[BACKGROUND + GAIN] == WIDTH * HEIGHT - clipped;
}

int main(void)
{
    gpucore_queue *queue = NULL;
    require(gpucore_open(&queue, NULL) == GPUCORE_OK);
    const frame_buffer buffers[BUFFERS] = {open_buffer(queue), open_buffer(queue)};

    bool right = true;
    for (size_t frame = 0; frame < FRAMES + BUFFERS; frame++) {
        const frame_buffer *buffer = &buffers[frame % BUFFERS];
        if (frame >= BUFFERS)
            right &= collect(buffer, frame - BUFFERS);
        if (frame < FRAMES) {
            draw(buffer->drawn, frame);
            submit(buffer);
        }
    }

    for (size_t i = 0; i < BUFFERS; i++) {
        gpucore_event_destroy(buffers[i].done);
        require(gpucore_close(buffers[i].stream) == GPUCORE_OK);
    }
    require(gpucore_close(queue) == GPUCORE_OK); /* which frees its blocks too */
    puts(right ? "Every count is right." : "A count is WRONG.");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
