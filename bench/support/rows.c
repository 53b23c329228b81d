/* The command line, the rows that it selects, and the report. */
#include <getopt.h>
#include <malloc.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/parts.h"

enum { MOST_PEERS = 12, NAME_SIZE = 96 };

static const char usage[] =
    "usage: %s [OPTION]... [ROW]...\n"
    "Runs the rows whose target is a ROW (G1, C4) or whose name contains one; by default, all.\n"
    "  --cpu, --gpu      leave out the rows of the other processor\n"
    "  --list            print the rows and run none\n"
    "  --no-check        do not compare results with the reference\n"
    "  --python=COMMAND  time Python peers through COMMAND, such as 'python3 bench/peers.py'\n"
    "  --tsv=FILE        append tab-separated lines: target, row, subject, seconds, GB/s, goal, ratio, "
    "verdict\n";

bench_settings settings = {.check = true};

static struct {
    char **words;
    int word_count;
    bool cpu_rows, gpu_rows, list;
} selection = {.cpu_rows = true, .gpu_rows = true};

static struct row {
    const char *target;
    bench_mode mode;
    char name[NAME_SIZE];
    size_t bytes;
    double seconds; /* the library's; 0 until it has run */
    struct peer {
        char name[NAME_SIZE];
        double seconds;
    } peers[MOST_PEERS];
    size_t peer_count;
} row;

static struct {
    unsigned met, missed, unmeasured, failures, without_gpu;
} totals;

static FILE *table;

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("benchmark: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void bench_start(int argc, char **argv)
{
    static const struct option options[] = {
        {"cpu", no_argument, NULL, 'c'},          {"gpu", no_argument, NULL, 'g'},
        {"list", no_argument, NULL, 'l'},         {"no-check", no_argument, NULL, 'n'},
        {"python", required_argument, NULL, 'p'}, {"tsv", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},         {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
        case 'g':
            selection.cpu_rows = option == 'c';
            selection.gpu_rows = option == 'g';
            break;
        case 'l':
            selection.list = true;
            break;
        case 'n':
            settings.check = false;
            break;
        case 'p':
            settings.python = optarg;
            break;
        case 't':
            table = fopen(optarg, "a");
            if (!table)
                give_up("cannot write %s", optarg);
            break;
        default:
            fprintf(option == 'h' ? stdout : stderr, usage, argv[0]);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
        }
    }
    selection.words = argv + optind;
    selection.word_count = argc - optind;

    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    /* Each row reuses the pages of the last, and so does not pay to fault in its own. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
}

int bench_finish(void)
{
    release_row_data();
    close_queues();
    stop_python();
    if (table && fclose(table) != 0)
        give_up("cannot write the table");
    if (!selection.list)
        printf(
            "targets: %u met, %u missed, %u not measured; %u rows skipped for want of a GPU; %u failures\n",
            totals.met, totals.missed, totals.unmeasured, totals.without_gpu, totals.failures);
    return totals.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* ---- Rows ---- */

bench_mode row_mode(void)
{
    return row.mode;
}

bool mode_uses_gpu(bench_mode mode)
{
    return mode != BENCH_CORE && mode != BENCH_ALL_CORES;
}

bool a_word_begins(const char *name)
{
    for (int i = 0; i < selection.word_count; i++)
        if (strncmp(name, selection.words[i], strlen(selection.words[i])) == 0)
            return true;
    return false;
}

static bool row_is_selected(void)
{
    if (!(mode_uses_gpu(row.mode) ? selection.gpu_rows : selection.cpu_rows))
        return false;
    for (int i = 0; i < selection.word_count; i++)
        if (strstr(row.name, selection.words[i]) || strcmp(row.target, selection.words[i]) == 0)
            return true;
    return selection.word_count == 0 || strcmp(row.target, BENCH_SWEEP) == 0;
}

/* Names the processor, whenever it is not that of the row before. */
static void announce_processor(void)
{
    static char announced[320];
    char processor[sizeof announced];
    gpucore_queue_info info;
    gpucore_device_info device;
    if (gpucore_query(bench_queue(row.mode), &info) != GPUCORE_OK)
        give_up("%s", gpucore_last_error());
    if (info.backend == GPUCORE_CUDA && gpucore_device_query(info.device, &device) == GPUCORE_OK)
        snprintf(processor, sizeof processor, "%s", device.name);
    else
        snprintf(processor, sizeof processor, "CPU, %s, threads: %u", info.instruction_set, info.threads);
    if (strcmp(processor, announced) != 0)
        printf("== %s\n", processor);
    memcpy(announced, processor, sizeof announced);
}

bool bench_row(const char *target, bench_mode mode, const char *name_format, ...)
{
    release_row_data();
    row = (struct row){.target = target, .mode = mode};
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(row.name, sizeof row.name, name_format, arguments);
    va_end(arguments);

    if (!row_is_selected())
        return false;
    if (selection.list) {
        printf("%-4s%s\n", target, row.name);
        return false;
    }
    if (mode_uses_gpu(mode) && !gpu_is_present()) {
        totals.without_gpu++;
        return false;
    }
    announce_processor();
    bench_use_memory(mode == BENCH_GPU || mode == BENCH_GPU_BLOCKING ? BENCH_DEVICE : BENCH_HOST);
    return true;
}

/* ---- The report ---- */

static double gigabytes_per_second(double seconds)
{
    return (double)row.bytes / seconds * 1e-9;
}

static void report_time(const char *subject, double seconds, const char *remark)
{
    printf("%12.3f us", seconds * 1e6);
    if (row.bytes)
        printf("%9.1f GB/s", gigabytes_per_second(seconds));
    printf("  %s\n", remark);
    if (table)
        fprintf(table, "%s\t%s\t%s\t%.4g\t%.1f\t\t\t%s\n", row.target, row.name, subject, seconds,
                gigabytes_per_second(seconds), remark);
}

void report_ours(double seconds, size_t bytes, const char *remark)
{
    row.seconds = seconds;
    row.bytes = bytes;
    printf("%-4s%-56s", row.target, row.name);
    report_time("gpucore", seconds, remark);
}

void report_peer(const char *name, double seconds, const char *remark)
{
    if (row.peer_count == MOST_PEERS)
        give_up("a row may have %d peers", MOST_PEERS);
    struct peer *peer = &row.peers[row.peer_count++];
    snprintf(peer->name, sizeof peer->name, "%s", name);
    peer->seconds = seconds;
    printf("      %-54s", name);
    report_time(name, seconds, remark);
}

void report_absent(const char *name, const char *why)
{
    printf("      %s: %s\n", name, why);
}

void report_failure(const char *what)
{
    totals.failures++;
    printf("      FAILED: %s\n", what);
}

void bench_record(const char *name, double seconds)
{
    if (row.seconds == 0)
        report_ours(seconds, 0, "");
    else
        report_peer(name, seconds, "");
}

/* ---- Targets ---- */

/* NaN if the rival did not run. */
static double seconds_of(const char *rival)
{
    if (strcmp(rival, BENCH_READ_CEILING) == 0)
        return (double)row.bytes / read_ceiling();
    if (strcmp(rival, BENCH_COPY_CEILING) == 0)
        return (double)row.bytes / copy_ceiling();
    double least = NAN;
    for (size_t i = 0; i < row.peer_count; i++)
        if (strcmp(rival, BENCH_BEST_PEER) == 0 || strcmp(rival, row.peers[i].name) == 0)
            least = fmin(least, row.peers[i].seconds);
    return least;
}

static void judge(double goal, const char *rival, double rival_seconds)
{
    double ratio = rival_seconds / row.seconds;
    const char *verdict = isnan(ratio) ? "not measured" : ratio >= goal ? "met" : "MISSED";
    totals.unmeasured += isnan(ratio) != 0;
    totals.met += ratio >= goal;
    totals.missed += ratio < goal;

    printf("      target %gx %s", goal, rival);
    if (!isnan(ratio) && row.bytes)
        printf(" (%.1f GB/s)", gigabytes_per_second(rival_seconds));
    if (isnan(ratio))
        printf(": %s\n", verdict);
    else
        printf(": %.3fx, %s\n", ratio, verdict);
    if (table)
        fprintf(table, "%s\t%s\t%s\t%.4g\t%.1f\t%g\t%.3f\t%s\n", row.target, row.name, rival, rival_seconds,
                gigabytes_per_second(rival_seconds), goal, ratio, verdict);
}

void bench_target(double ratio, const char *rival)
{
    judge(ratio, rival, seconds_of(rival));
}

void bench_target_seconds(double most)
{
    char rival[NAME_SIZE];
    snprintf(rival, sizeof rival, "a call of %g us", most * 1e6);
    judge(1, rival, most);
}
