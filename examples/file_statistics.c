/*
 * Statistics and a weighted histogram of a file of any size, whose records are two floats: a value and a
 * weight.
 *
 *     file_statistics FILE LOW HIGH CHECKPOINT
 *     mpirun -n 4 file_statistics FILE LOW HIGH CHECKPOINT
 *
 * Each rank keeps its progress in CHECKPOINT.RANK, so that the same command resumes a run that was killed.
 * The output is the same however often that happens, and for any number of ranks.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <gpucore_mpi.h>
#else
#include <gpucore.h>
#endif

enum { BINS = 16, CHUNK_RECORDS = 1 << 21, CHECKPOINT_SECONDS = 2, MOST_SAVED_BYTES = 4096 };
enum { STATISTICS, HISTOGRAM, ACCUMULATORS };

typedef struct record {
    float value, weight;
} record;

typedef struct file_stamp {
    int64_t bytes, seconds, nanoseconds;
} file_stamp;

typedef struct checkpoint {
    file_stamp file;
    double low, high;
    int64_t ranks;
    uint64_t done, not_done; /* records, and its complement as a check; saved accumulators check themselves */
    size_t sizes[ACCUMULATORS];
    unsigned char saved[ACCUMULATORS][MOST_SAVED_BYTES];
} checkpoint;

typedef struct job {
    const char *path;
    char checkpoint_path[PATH_MAX];
    int file, rank;
    checkpoint state;
    gpucore_queue *queue;
    gpucore_accumulator *accumulators[ACCUMULATORS];
} job;

/* mpirun stops the other ranks when one fails. */
__attribute__((format(printf, 1, 2))) static _Noreturn void stop(const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "file_statistics: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(gpucore_status status)
{
    if (status != GPUCORE_OK)
        stop("%s", gpucore_last_error());
}

static double number_from(const char *text)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end)
        stop("'%s' is not a number", text);
    return value;
}

/* ---- The file ---- */

static file_stamp stamp_of(const job *work)
{
    struct stat status;
    if (fstat(work->file, &status) != 0 || !S_ISREG(status.st_mode))
        stop("%s is not a regular file", work->path);
    return (file_stamp){status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

static bool file_matches(const job *work, const file_stamp *stamp)
{
    const file_stamp now = stamp_of(work);
    return memcmp(&now, stamp, sizeof now) == 0;
}

static void open_file(job *work)
{
    work->file = open(work->path, O_RDONLY | O_NONBLOCK);
    if (work->file < 0)
        stop("cannot open %s: %s", work->path, strerror(errno));
    work->state.file = stamp_of(work);
    const int64_t bytes = work->state.file.bytes;
    if (bytes == 0)
        stop("%s is empty", work->path);
    if (bytes % (int64_t)sizeof(record) != 0)
        stop("%s has %" PRId64 " bytes, which is not a whole number of %zu-byte records", work->path, bytes,
             sizeof(record));
}

static void read_records(const job *work, record *records, uint64_t first, size_t count)
{
    for (size_t have = 0; have < count * sizeof *records;) {
        const ssize_t got = pread(work->file, (char *)records + have, count * sizeof *records - have,
                                  (off_t)(first * sizeof *records + have));
        if (got < 0)
            stop("cannot read %s: %s", work->path, strerror(errno));
        if (got == 0 || !file_matches(work, &work->state.file))
            stop("%s changed while it was being read", work->path);
        have += (size_t)got;
    }
}

/* ---- Checkpoints ---- */

/* The rename replaces the last checkpoint whole, whenever the process is killed. */
static void write_checkpoint(job *work)
{
    checkpoint *state = &work->state;
    state->not_done = ~state->done;
    for (int i = 0; i < ACCUMULATORS; i++)
        check(gpucore_accumulator_save(work->accumulators[i], state->saved[i], MOST_SAVED_BYTES,
                                       &state->sizes[i]));
    char draft[PATH_MAX + sizeof ".new"];
    (void)snprintf(draft, sizeof draft, "%s.new", work->checkpoint_path);
    FILE *file = fopen(draft, "wb");
    if (!file || fwrite(state, sizeof *state, 1, file) != 1 || fflush(file) != 0 ||
        fsync(fileno(file)) != 0 || fclose(file) != 0 || rename(draft, work->checkpoint_path) != 0)
        stop("cannot write %s: %s", work->checkpoint_path, strerror(errno));
}

/* Merges a checkpoint, if there is one, into the empty accumulators. */
static void resume(job *work, uint64_t share)
{
    const char *path = work->checkpoint_path;
    FILE *file = fopen(path, "rb");
    if (!file && errno == ENOENT)
        return;
    if (!file)
        stop("cannot open %s: %s", path, strerror(errno));
    checkpoint found;
    if (fread(&found, sizeof found, 1, file) != 1 || found.not_done != ~found.done)
        stop("%s is damaged or is no checkpoint; remove it to start afresh", path);
    (void)fclose(file);
    if (!file_matches(work, &found.file))
        stop("%s has changed since the checkpoint %s; remove that to start afresh", work->path, path);
    if (found.ranks != work->state.ranks || found.low != work->state.low || found.high != work->state.high ||
        found.done > share)
        stop("%s is of a run from %g to %g on %" PRId64 " rank(s); repeat that, or remove it to start afresh",
             path, found.low, found.high, found.ranks);
    for (int i = 0; i < ACCUMULATORS; i++) {
        const size_t size = found.sizes[i] < MOST_SAVED_BYTES ? found.sizes[i] : MOST_SAVED_BYTES;
        gpucore_accumulator *loaded;
        if (gpucore_accumulator_load(work->queue, &loaded, found.saved[i], size) != GPUCORE_OK)
            stop("%s: %s", path, gpucore_last_error());
        check(gpucore_accumulator_merge(work->accumulators[i], loaded));
        gpucore_accumulator_destroy(loaded);
    }
    work->state.done = found.done;
    if (work->rank == 0)
        (void)fprintf(stderr, "resuming after %" PRIu64 " records\n", found.done);
}

/* ---- The work ---- */

static void create_accumulators(job *work)
{
    static const gpucore_op ops[] = {GPUCORE_MIN, GPUCORE_MAX, GPUCORE_SUM, GPUCORE_MEAN, GPUCORE_STDDEV};
    const gpucore_reduce_options skipping = {.skip_nan = true};
    const gpucore_accumulator_histogram_options weighted = {.weight_type = GPUCORE_F32};
    check(gpucore_accumulator_create(work->queue, &work->accumulators[STATISTICS], ops,
                                     sizeof ops / sizeof *ops, GPUCORE_F32, &skipping));
    check(gpucore_accumulator_create_histogram(work->queue, &work->accumulators[HISTOGRAM], GPUCORE_F32,
                                               gpucore_even_bins(work->state.low, work->state.high), BINS,
                                               &weighted));
}

static void accumulate_share(job *work)
{
    checkpoint *state = &work->state;
    const uint64_t total = (uint64_t)state->file.bytes / sizeof(record);
    const uint64_t even = total / (uint64_t)state->ranks;
    const uint64_t first = even * (uint64_t)work->rank;
    const uint64_t share = work->rank == state->ranks - 1 ? total - first : even;
    resume(work, share);

    record *chunk = gpucore_alloc(work->queue, GPUCORE_PINNED, CHUNK_RECORDS, sizeof *chunk);
    if (!chunk)
        stop("%s", gpucore_last_error());
    for (time_t due = 0; state->done < share;) {
        const size_t count = share - state->done < CHUNK_RECORDS ? share - state->done : CHUNK_RECORDS;
        read_records(work, chunk, first + state->done, count);
        const gpucore_view values = GPUCORE_FIELD(chunk, value, count);
        check(gpucore_accumulator_add(work->accumulators[STATISTICS], values));
        check(gpucore_accumulator_add_histogram(work->accumulators[HISTOGRAM], values,
                                                GPUCORE_FIELD(chunk, weight, count)));
        state->done += count;
        if (time(NULL) >= due || state->done == share) {
            write_checkpoint(work);
            due = time(NULL) + CHECKPOINT_SECONDS;
        }
        if (work->rank == 0)
            (void)fprintf(stderr, "\r%5.1f%% of %.3g GB%s", 100 * (double)state->done / (double)share,
                          (double)state->file.bytes / 1e9, state->done == share ? "\n" : "");
    }
    check(gpucore_free(work->queue, chunk));
}

static void report(const job *work)
{
    gpucore_accumulator *statistics = work->accumulators[STATISTICS];
    uint64_t count = 0;
    float min = 0;
    float max = 0;
    double sum = 0;
    double mean = 0;
    double stddev = 0;
    check(gpucore_accumulator_result(statistics, GPUCORE_COUNT, GPUCORE_SCALAR(&count)));
    check(gpucore_accumulator_result(statistics, GPUCORE_MIN, GPUCORE_SCALAR(&min)));
    check(gpucore_accumulator_result(statistics, GPUCORE_MAX, GPUCORE_SCALAR(&max)));
    check(gpucore_accumulator_result(statistics, GPUCORE_SUM, GPUCORE_SCALAR(&sum)));
    check(gpucore_accumulator_result(statistics, GPUCORE_MEAN, GPUCORE_SCALAR(&mean)));
    check(gpucore_accumulator_result(statistics, GPUCORE_STDDEV, GPUCORE_SCALAR(&stddev)));
    printf("count  %" PRIu64 "\nmin    %.9g\nmax    %.9g\n", count, (double)min, (double)max);
    printf("sum    %.17g\nmean   %.17g\nstddev %.17g\n\n", sum, mean, stddev);

    double edges[BINS + 1] = {0};
    double weights[BINS] = {0};
    uint64_t outside[3] = {0};
    check(gpucore_bin_edges(work->queue, GPUCORE_VECTOR(edges, BINS + 1),
                            gpucore_even_bins(work->state.low, work->state.high)));
    check(gpucore_accumulator_result_histogram(work->accumulators[HISTOGRAM], GPUCORE_VECTOR(weights, BINS),
                                               GPUCORE_VECTOR(outside, 3)));
    for (int i = 0; i < BINS; i++)
        printf("%12g to %-12g weight %.17g\n", edges[i], edges[i + 1], weights[i]);
    printf("%" PRIu64 " below, %" PRIu64 " above, %" PRIu64 " NaN\n", outside[0], outside[1], outside[2]);
    if (fflush(stdout) != 0)
        stop("cannot write the results: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc != 5)
        stop("usage: file_statistics FILE LOW HIGH CHECKPOINT");
    job work = {.path = argv[1],
                .state = {.low = number_from(argv[2]), .high = number_from(argv[3]), .ranks = 1}};
    open_file(&work);
#ifdef WITH_MPI
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &work.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    work.state.ranks = ranks;
#endif
    if (snprintf(work.checkpoint_path, PATH_MAX, "%s.%d", argv[4], work.rank) >= PATH_MAX)
        stop("the checkpoint's name is too long");

    check(gpucore_open(&work.queue, NULL));
    create_accumulators(&work);
    accumulate_share(&work);
#ifdef WITH_MPI
    for (int i = 0; i < ACCUMULATORS; i++)
        check(gpucore_mpi_merge(work.accumulators[i], MPI_COMM_WORLD));
#endif
    if (work.rank == 0)
        report(&work);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    (void)remove(work.checkpoint_path);
    for (int i = 0; i < ACCUMULATORS; i++)
        gpucore_accumulator_destroy(work.accumulators[i]);
    check(gpucore_close(work.queue));
    return EXIT_SUCCESS;
}
