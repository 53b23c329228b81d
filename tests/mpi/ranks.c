/* Each rank adds its share of the same data. After the merge it must hold the bytes of an accumulator that
 * saw it all; rank 0 prints them, for ranks.sh to compare between runs. */
#include <gpucore_mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 1000, COLS = 4, MOST_BYTES = 1 << 16 };
typedef enum kind { SUM, SPECIAL_SUMS, STATISTICS, DOT, COUNTS, WEIGHTS, PAIRS, KINDS } kind;

static int rank, ranks, collectives;
static gpucore_queue *queue;
static double values[ROWS][COLS], weights[ROWS][COLS], specials[ROWS][COLS];

/* MPI's profiling interface lets a program count the calls. */
int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    collectives++;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

#define EXPECT(condition) expect(condition, __LINE__)
#define EXPECT_OK(call) EXPECT((call) == GPUCORE_OK)

static void expect(bool holds, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "rank %d, line %d failed. Last error: %s\n", rank, line, gpucore_last_error());
    exit(EXIT_FAILURE);
}

static void make_data(void)
{
    uint64_t random = 1;
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t col = 0; col < COLS; col++) {
            random = random * 6364136223846793005U + 1442695040888963407U;
            const double unit = (double)(random >> 11) * 0x1p-52 - 1;
            values[row][col] = specials[row][col] = unit;
            weights[row][col] = ldexp(unit, (int)(random >> 20 & 2047) - 1050);
        }
    }
    specials[0][0] = specials[ROWS - 1][0] = specials[0][1] = INFINITY;
    specials[ROWS - 1][1] = specials[ROWS / 2][2] = -INFINITY;
}

static gpucore_accumulator *accumulate(kind what, size_t first, size_t end)
{
    static const gpucore_op ops[] = {GPUCORE_SUM, GPUCORE_MIN, GPUCORE_MAX, GPUCORE_STDDEV, GPUCORE_NORM1};
    const gpucore_reduce_options per_column = {.axis = GPUCORE_PER_COLUMN};
    const gpucore_accumulator_histogram_options weighted = {.weight_type = GPUCORE_F64};
    const gpucore_bins bins = gpucore_even_bins(-0.9, 0.9);
    const gpucore_view x = GPUCORE_MATRIX(values[first], end - first, COLS);
    const gpucore_view y = GPUCORE_MATRIX(weights[first], end - first, COLS);
    const gpucore_view special = GPUCORE_MATRIX(specials[first], end - first, COLS);
    const gpucore_view none = {0};
    gpucore_accumulator *made = NULL;
    if (what <= STATISTICS) {
        EXPECT_OK(gpucore_accumulator_create(queue, &made, ops, what == STATISTICS ? 5 : 1, GPUCORE_F64,
                                             what == SUM ? NULL : &per_column));
        EXPECT_OK(gpucore_accumulator_add(made, what == SUM ? x : what == SPECIAL_SUMS ? special : y));
    } else if (what == DOT) {
        EXPECT_OK(gpucore_accumulator_create_dot(queue, &made, GPUCORE_F64, NULL));
        EXPECT_OK(gpucore_accumulator_add_dot(made, x, y));
    } else if (what == PAIRS) {
        EXPECT_OK(gpucore_accumulator_create_histogram2d(queue, &made, GPUCORE_F64, bins, 30, GPUCORE_F64,
                                                         bins, 20, NULL));
        EXPECT_OK(gpucore_accumulator_add_histogram2d(made, x, y, none));
    } else {
        EXPECT_OK(gpucore_accumulator_create_histogram(queue, &made, GPUCORE_F64, bins, 20,
                                                       what == WEIGHTS ? &weighted : NULL));
        EXPECT_OK(gpucore_accumulator_add_histogram(made, x, what == WEIGHTS ? y : none));
    }
    return made;
}

/* Destroys both. */
static void expect_equal(gpucore_accumulator *actual, gpucore_accumulator *expected, bool show)
{
    static unsigned char bytes[2][MOST_BYTES];
    size_t sizes[2];
    EXPECT_OK(gpucore_accumulator_save(actual, bytes[0], MOST_BYTES, &sizes[0]));
    EXPECT_OK(gpucore_accumulator_save(expected, bytes[1], MOST_BYTES, &sizes[1]));
    EXPECT(sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0);
    for (size_t i = 0; show && i < sizes[0]; i++)
        printf("%02x%s", bytes[0][i], i + 1 == sizes[0] ? "\n" : "");
    gpucore_accumulator_destroy(actual);
    gpucore_accumulator_destroy(expected);
}

/* Shares are uneven, and among three or more ranks the first has none. */
static size_t first_row(int of)
{
    return ranks < 3 ? (size_t)(ROWS * of / ranks) : (size_t)(ROWS * of * (of - 1) / (ranks * (ranks - 1)));
}

static void expect_refusal(gpucore_accumulator *accumulator, MPI_Comm communicator, const char *words)
{
    EXPECT(gpucore_mpi_merge(accumulator, communicator) == GPUCORE_ERROR_ARGUMENT);
    EXPECT(strstr(gpucore_last_error(), words) != NULL);
}

static void disagree(void)
{
    const bool last = rank == ranks - 1;
    for (kind what = SUM; what < KINDS; what++) {
        const kind own = last ? (what + 1) % KINDS : what;
        gpucore_accumulator *accumulator = accumulate(own, 0, 10);
        expect_refusal(accumulator, MPI_COMM_WORLD, "differ");
        expect_refusal(last ? NULL : accumulator, MPI_COMM_WORLD, last ? "is NULL" : "1 of the other ranks");
        expect_refusal(accumulator, MPI_COMM_NULL, "MPI_COMM_NULL");
        expect_equal(accumulator, accumulate(own, 0, 10), false);
    }
}

int main(int argc, char **argv)
{
    EXPECT_OK(gpucore_open(&queue, &(gpucore_options){.threads = 1}));
    make_data();
    gpucore_accumulator *untimely = accumulate(SUM, 0, 1);
    expect_refusal(untimely, MPI_COMM_WORLD, "not been initialised");

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > 1)
        disagree();
    for (kind what = SUM; what < KINDS; what++) {
        gpucore_accumulator *share = accumulate(what, first_row(rank), first_row(rank + 1));
        collectives = 0;
        EXPECT_OK(gpucore_mpi_merge(share, MPI_COMM_WORLD));
        EXPECT(collectives == (what == SUM || what == COUNTS ? 1 : 2));
        expect_equal(share, accumulate(what, 0, ROWS), rank == 0);
    }
    MPI_Finalize();

    expect_refusal(untimely, MPI_COMM_WORLD, "finalised");
    gpucore_accumulator_destroy(untimely);
    EXPECT_OK(gpucore_close(queue));
    return EXIT_SUCCESS;
}
