/* gpucore_mpi_merge() of a sum beside an MPI_Allreduce of one double: mpirun -n 4 bench/mpi_merge */
#include <gpucore_mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Each merge multiplies the count by the number of ranks, so a run of merges starts afresh. */
enum { ROUNDS = 101, RUN = 5, RUNS_A_ROUND = 10 };

static void check(gpucore_status status)
{
    if (status == GPUCORE_OK)
        return;
    (void)fprintf(stderr, "%s\n", gpucore_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_microseconds(double *rounds)
{
    qsort(rounds, ROUNDS, sizeof *rounds, ascending);
    return rounds[ROUNDS / 2] * 1e6 / (RUN * RUNS_A_ROUND);
}

/* Times the merges of an accumulator, or for NULL those of a double, and returns their last total. */
static double time_round(gpucore_accumulator *accumulator, double value, double *seconds)
{
    double total = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int run = 0; run < RUNS_A_ROUND; run++) {
        total = value;
        if (accumulator) {
            check(gpucore_accumulator_reset(accumulator));
            check(gpucore_accumulator_add(accumulator, GPUCORE_SCALAR(&total)));
        }
        for (int i = 0; i < RUN; i++) {
            if (accumulator)
                check(gpucore_mpi_merge(accumulator, MPI_COMM_WORLD));
            else
                MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        }
    }
    *seconds = MPI_Wtime() - start;
    if (accumulator)
        check(gpucore_accumulator_result(accumulator, GPUCORE_SUM, GPUCORE_SCALAR(&total)));
    return total;
}

/* Prints a row, and tells whether both gave the same totals. */
static bool compare(gpucore_accumulator *accumulator, const char *name, double value)
{
    int rank;
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double ours[ROUNDS];
    double plain[ROUNDS];
    bool agree = true;
    for (int round = 0; round < ROUNDS; round++)
        agree &= time_round(accumulator, value, &ours[round]) == time_round(NULL, value, &plain[round]);
    const double ratio = median_microseconds(ours) / median_microseconds(plain);
    const char *verdict = ratio <= 4 ? "met" : "MISSED";
    if (rank == 0)
        printf("A2  %s over %d ranks: %.2f us; MPI_Allreduce of a double: %.2f us; %.2fx, target at most 4x: "
               "%s\n",
               name, ranks, median_microseconds(ours), median_microseconds(plain), ratio,
               agree ? verdict : "WRONG RESULT");
    return agree;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const gpucore_op sum = GPUCORE_SUM;
    gpucore_queue *queue;
    gpucore_accumulator *accumulator;
    check(gpucore_open(&queue, &(gpucore_options){.backend = GPUCORE_CPU, .threads = 1}));
    check(gpucore_accumulator_create(queue, &accumulator, &sum, 1, GPUCORE_F64, NULL));

    bool agree = compare(accumulator, "f64 sum", 0.75);
    agree &= compare(accumulator, "f64 sum beyond 2^320", 0x1p900);

    gpucore_accumulator_destroy(accumulator);
    check(gpucore_close(queue));
    MPI_Finalize();
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
