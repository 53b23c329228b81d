/*
 * Heat spreads on an insulated plate for 1,000 steps, once on the CPU and once on the best backend. The two
 * plates must have the same bits.
 *
 *     heat [IMAGE.ppm]
 *
 * With OpenGL, the colours go straight into a mapped buffer, and the image is what OpenGL draws from it.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_OPENGL
#include <gpucore_gl.h>

#include "headless.h"
#endif

enum { ROWS = 320, COLS = 480, CELLS = ROWS * COLS, STEPS = 1000, CHANNELS = 3 };

static void check(gpucore_status status)
{
    if (status != GPUCORE_OK) {
        fprintf(stderr, "heat: %s\n", gpucore_last_error());
        exit(EXIT_FAILURE);
    }
}

static gpucore_view new_plate(gpucore_queue *queue)
{
    float *cells = gpucore_alloc(queue, GPUCORE_DEVICE, CELLS, sizeof *cells);
    check(cells ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY);
    return GPUCORE_MATRIX(cells, ROWS, COLS);
}

/* A hot ring, a hot bar along the right edge and a small, very hot spot, on a plate at 20 degrees. */
static void light_burners(float *cells)
{
    for (int y = 0; y < ROWS; y++) {
        for (int x = 0; x < COLS; x++) {
            const int ring = (x - 160) * (x - 160) + (y - 150) * (y - 150);
            const int spot = (x - 350) * (x - 350) + (y - 250) * (y - 250);
            const bool hot = (ring > 70 * 70 && ring < 100 * 100) || (x > 450 && y > 40 && y < 160);
            cells[y * COLS + x] = spot < 12 * 12 ? 4000 : hot ? 900 : 20;
        }
    }
}

static double total_heat(gpucore_queue *queue, gpucore_view plate)
{
    double total = 0;
    check(gpucore_sum(queue, GPUCORE_SCALAR(&total), plate));
    return total;
}

/* Returns the last plate, and copies it to `cells`. The taps sum to 1, and GPUCORE_CLAMP lets no heat out. */
static gpucore_view simulate(gpucore_queue *queue, float *cells)
{
    static const float taps[] = {1 / 32.F, 4 / 32.F, 1 / 32.F, 4 / 32.F, 12 / 32.F,
                                 4 / 32.F, 1 / 32.F, 4 / 32.F, 1 / 32.F};
    const gpucore_view plates[] = {new_plate(queue), new_plate(queue)};
    light_burners(cells);
    check(gpucore_copy(queue, plates[0], GPUCORE_MATRIX(cells, ROWS, COLS)));
    const double before = total_heat(queue, plates[0]);
    for (int step = 0; step < STEPS; step++)
        check(gpucore_filter(queue, plates[1 - step % 2], plates[step % 2], GPUCORE_MATRIX(taps, 3, 3),
                             GPUCORE_CLAMP));
    const gpucore_view plate = plates[STEPS % 2];
    check(gpucore_copy(queue, GPUCORE_MATRIX(cells, ROWS, COLS), plate));
    check(gpucore_free(queue, plates[1 - STEPS % 2].data));

    gpucore_queue_info info;
    check(gpucore_query(queue, &info));
    printf("%s: total heat %.6f at first, %.6f after %d steps\n",
           info.backend == GPUCORE_CUDA ? "CUDA" : "CPU", before, total_heat(queue, plate), STEPS);
    return plate;
}

/* A single tap scales, rounds and saturates. Red saturates first, then green: from black to yellow. */
static void paint(gpucore_queue *queue, uint8_t *pixels, gpucore_view plate)
{
    static const float gains[CHANNELS] = {0.9F, 0.35F, 0.1F};
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        gpucore_view colour = GPUCORE_PITCHED(pixels + channel, ROWS, COLS, (size_t)COLS * CHANNELS);
        colour.col_stride_bytes = CHANNELS;
        check(gpucore_filter(queue, colour, plate, GPUCORE_SCALAR(&gains[channel]), GPUCORE_ZERO));
    }
}

#ifdef WITH_OPENGL
/* Gives the new framebuffer that is bound to `target` a texture, filled from the bound pixel buffer. */
static void attach_texture(GLenum target)
{
    GLuint texture = 0;
    GLuint framebuffer = 0;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGB8, COLS, ROWS, 0, GL_RGB, GL_UNSIGNED_BYTE, NULL);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(target, framebuffer);
    glFramebufferTexture2D(target, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
}

/* Draws the plate to a framebuffer that stands for the screen, and reads that. False without a context. */
static bool draw(gpucore_queue *queue, uint8_t *pixels, gpucore_view plate)
{
    gpucore_queue_info info;
    check(gpucore_query(queue, &info));
    headless gl;
    if (!headless_open(&gl, info.backend == GPUCORE_CUDA ? info.device : HEADLESS_NO_CUDA))
        return false;
    attach_texture(GL_DRAW_FRAMEBUFFER);
    GLuint name = 0;
    glGenBuffers(1, &name);
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, name);
    glBufferData(GL_PIXEL_UNPACK_BUFFER, (GLsizeiptr)CELLS * CHANNELS, NULL, GL_STREAM_DRAW);

    gpucore_gl_buffer *buffer = NULL;
    gpucore_view mapped;
    check(gpucore_gl_register(queue, &buffer, name));
    check(gpucore_gl_map(buffer, &mapped, GPUCORE_U8));
    paint(queue, mapped.data, plate);
    check(gpucore_gl_unmap(buffer));

    GLint screen = 0;
    glGetIntegerv(GL_DRAW_FRAMEBUFFER_BINDING, &screen);
    attach_texture(GL_READ_FRAMEBUFFER);
    glBlitFramebuffer(0, 0, COLS, ROWS, 0, 0, COLS, ROWS, GL_COLOR_BUFFER_BIT, GL_NEAREST);
    glBindFramebuffer(GL_READ_FRAMEBUFFER, (GLuint)screen);
    glReadPixels(0, 0, COLS, ROWS, GL_RGB, GL_UNSIGNED_BYTE, pixels);
    printf("Drawn by %s\n", (const char *)glGetString(GL_RENDERER));
    check(gpucore_gl_unregister(buffer));
    headless_close(&gl);
    return true;
}
#endif

static bool write_ppm(const char *path, const uint8_t *pixels)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    fprintf(file, "P6\n%d %d\n255\n", COLS, ROWS);
    const bool written = fwrite(pixels, CHANNELS, CELLS, file) == CELLS;
    return fclose(file) == 0 && written;
}

int main(int argc, char **argv)
{
    static float cpu_cells[CELLS];
    static float best_cells[CELLS];
    static uint8_t painted[CELLS * CHANNELS];
    gpucore_queue *cpu = NULL;
    gpucore_queue *best = NULL;
    check(gpucore_open(&cpu, &(gpucore_options){.backend = GPUCORE_CPU}));
    check(gpucore_open(&best, NULL));
    const gpucore_view cpu_plate = simulate(cpu, cpu_cells);
    const gpucore_view best_plate = simulate(best, best_cells);
    bool same = memcmp((const void *)cpu_cells, (const void *)best_cells, sizeof cpu_cells) == 0;

    paint(cpu, painted, cpu_plate);
    const uint8_t *image = painted;
#ifdef WITH_OPENGL
    static uint8_t drawn[CELLS * CHANNELS];
    if (draw(best, drawn, best_plate))
        image = drawn;
    else
        puts("Drawing skipped: no headless OpenGL context");
    same = same && memcmp(image, painted, sizeof painted) == 0;
#endif
    puts(same ? "The bits are identical" : "The bits DIFFER");

    const char *path = argc > 1 ? argv[1] : "heat.ppm";
    const bool written = write_ppm(path, image);
    if (!written)
        perror(path);
    check(gpucore_free(cpu, cpu_plate.data));
    check(gpucore_free(best, best_plate.data));
    check(gpucore_close(cpu));
    check(gpucore_close(best));
    return same && written ? EXIT_SUCCESS : EXIT_FAILURE;
}
