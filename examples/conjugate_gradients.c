/*
 * Solves Poisson's equation on a square by conjugate gradients, twice: on one CPU thread, and on a GPU if
 * there is one, else on every CPU thread. The method amplifies any difference in rounding, yet both runs
 * end on the same iteration with the same bits.
 *
 * Vectors and scalars stay in device memory. An iteration queues its calls on a stream, and the host reads
 * one number to decide whether to go on.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 96, POINTS = SIDE * SIDE, FRAMED_SIDE = SIDE + 2, SCALARS = 4, MOST_ITERATIONS = 2000 };

static const double TOLERANCE = 1e-24; /* of the residual's squared length */

typedef struct solver {
    gpucore_queue *stream;
    gpucore_view x, residual, direction;
    gpucore_view frame;                                    /* `direction` with a border of zeros */
    gpucore_view image;                                    /* the Laplacian of `direction` */
    gpucore_view squared, next_squared, curvature, factor; /* scalars */
} solver;

typedef struct answer {
    int iterations;
    double squared_residual;
    double x[POINTS];
} answer;

static void check(gpucore_status status)
{
    if (status != GPUCORE_OK) {
        fprintf(stderr, "%s\n", gpucore_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Takes the next matrix out of a block of device memory. */
static gpucore_view carve(double **block, size_t rows, size_t cols)
{
    const gpucore_view view = GPUCORE_MATRIX(*block, rows, cols);
    *block += rows * cols;
    return view;
}

/* Four times each point, less its four neighbours. */
static void apply_laplacian(const solver *s)
{
    static const size_t corners[4][2] = {{0, 1}, {2, 1}, {1, 0}, {1, 2}};
    const double four = 4;
    check(gpucore_map(s->stream, GPUCORE_MULTIPLY, s->image, s->direction, GPUCORE_SCALAR(&four)));
    for (size_t i = 0; i < 4; i++) {
        const gpucore_view neighbours = gpucore_window(s->frame, corners[i][0], corners[i][1], SIDE, SIDE);
        check(gpucore_map(s->stream, GPUCORE_SUBTRACT, s->image, s->image, neighbours));
    }
}

static void iterate(const solver *s)
{
    const double minus_one = -1;
    gpucore_queue *stream = s->stream;
    apply_laplacian(s);
    check(gpucore_dot(stream, s->curvature, s->direction, s->image, NULL));
    check(gpucore_map(stream, GPUCORE_DIVIDE, s->factor, s->squared, s->curvature));
    check(gpucore_fma(stream, s->x, s->factor, s->direction, s->x));
    check(gpucore_map(stream, GPUCORE_MULTIPLY, s->factor, s->factor, GPUCORE_SCALAR(&minus_one)));
    check(gpucore_fma(stream, s->residual, s->factor, s->image, s->residual));

    check(gpucore_dot(stream, s->next_squared, s->residual, s->residual, NULL));
    check(gpucore_map(stream, GPUCORE_DIVIDE, s->factor, s->next_squared, s->squared));
    check(gpucore_fma(stream, s->direction, s->factor, s->direction, s->residual));
    check(gpucore_copy(stream, s->squared, s->next_squared));
}

/* Starts from x = 0, with a source and a sink as the right-hand side. */
static void start(const solver *s)
{
    const double zero = 0;
    const double source = 1;
    const double sink = -0.7;
    check(gpucore_copy(s->stream, s->frame, GPUCORE_SCALAR(&zero)));
    check(gpucore_copy(s->stream, s->x, GPUCORE_SCALAR(&zero)));
    check(gpucore_copy(s->stream, s->residual, s->x));
    check(gpucore_copy(s->stream, gpucore_window(s->residual, 10, 20, 8, 5), GPUCORE_SCALAR(&source)));
    check(gpucore_copy(s->stream, gpucore_window(s->residual, 60, 50, 3, 30), GPUCORE_SCALAR(&sink)));
    check(gpucore_copy(s->stream, s->direction, s->residual));
    check(gpucore_dot(s->stream, s->squared, s->residual, s->residual, NULL));
}

static void solve(gpucore_queue *queue, answer *found)
{
    solver s;
    check(gpucore_open_stream(queue, &s.stream, GPUCORE_NEW_STREAM));
    double *const block = gpucore_alloc(s.stream, GPUCORE_DEVICE,
                                        3 * POINTS + FRAMED_SIDE * FRAMED_SIDE + SCALARS, sizeof *block);
    check(block ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY);
    double *next = block;
    s.x = carve(&next, SIDE, SIDE);
    s.residual = carve(&next, SIDE, SIDE);
    s.image = carve(&next, SIDE, SIDE);
    s.frame = carve(&next, FRAMED_SIDE, FRAMED_SIDE);
    s.direction = gpucore_window(s.frame, 1, 1, SIDE, SIDE);
    s.squared = carve(&next, 1, 1);
    s.next_squared = carve(&next, 1, 1);
    s.curvature = carve(&next, 1, 1);
    s.factor = carve(&next, 1, 1);

    start(&s);
    do {
        iterate(&s);
        check(gpucore_copy(s.stream, GPUCORE_SCALAR(&found->squared_residual), s.squared));
    } while (++found->iterations < MOST_ITERATIONS && found->squared_residual > TOLERANCE);

    check(gpucore_copy(s.stream, GPUCORE_MATRIX(found->x, SIDE, SIDE), s.x));
    check(gpucore_free(s.stream, block));
    check(gpucore_close(s.stream));
}

static void solve_with(gpucore_options options, answer *found)
{
    gpucore_queue *queue = NULL;
    gpucore_queue_info info;
    check(gpucore_open(&queue, &options));
    solve(queue, found);
    check(gpucore_query(queue, &info));
    if (info.backend == GPUCORE_CUDA)
        printf("GPU %-13d", info.device);
    else
        printf("CPU, threads: %-3u", info.threads);
    printf("%d iterations, squared residual %a, centre %a\n", found->iterations, found->squared_residual,
           found->x[POINTS / 2 + SIDE / 2]);
    check(gpucore_close(queue));
}

int main(void)
{
    static answer first;
    static answer second;
    solve_with((gpucore_options){.backend = GPUCORE_CPU, .threads = 1}, &first);
    solve_with((gpucore_options){.backend = GPUCORE_AUTO}, &second);

    const bool same = first.iterations == second.iterations &&
                      memcmp((const char *)first.x, (const char *)second.x, sizeof first.x) == 0;
    printf("The %d values of the solution have %s bits.\n", POINTS, same ? "the same" : "DIFFERENT");
    return same && first.squared_residual <= TOLERANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}
