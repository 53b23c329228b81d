/* What the parts of the benchmark harness offer each other. */
#ifndef BENCH_SUPPORT_PARTS_H
#define BENCH_SUPPORT_PARTS_H

#include "harness.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Host data repeats after this many elements. */
enum { TILE_COUNT = 1 << 22 };

/* ---- rows.c ---- */

typedef struct bench_settings {
    bool check;
    const char *python; /* the command that starts peers.py, or NULL */
} bench_settings;

extern bench_settings settings;

__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);
/* Whether a ROW of the command line is the start of `name`. */
bool a_word_begins(const char *name);
bench_mode row_mode(void);
bool mode_uses_gpu(bench_mode mode);
void report_ours(double seconds, size_t bytes, const char *remark);
void report_peer(const char *name, double seconds, const char *remark);
void report_absent(const char *name, const char *why);
void report_failure(const char *what);

/* ---- timing.c ---- */

bool gpu_is_present(void);
gpucore_queue *reference_queue(void);
void close_queues(void);
/* Runs `function` once and waits for it. */
int run_once(bench_function *function, bench_call *call);
/* The median time of one call, or NaN if a call fails. */
double median_seconds(bench_function *function, bench_call *call);
bench_call prepared(const bench_call *call);

/* ---- data.c ---- */

void *row_allocate(bench_memory memory, size_t bytes);
void release_row_data(void);
size_t span_bytes(gpucore_view view);
bool is_on_device(gpucore_view view);
/* The first `bytes` of a view in memory that the host can read: where they are, or else a copy. */
void *readable_bytes(gpucore_view view, size_t bytes);
void fill_bytes(gpucore_view view, int byte);

/* ---- ceilings.c: bytes a second, for the row's mode ---- */

double read_ceiling(void);
double copy_ceiling(void);

/* ---- python.c ---- */

void stop_python(void);

/* ---- device.cu ---- */

int device_draw(gpucore_view out, bench_distribution distribution, uint64_t seed);
bench_function device_read, device_copy;

#ifdef __cplusplus
}
#endif

#endif
