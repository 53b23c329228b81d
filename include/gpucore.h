/**
 * @file gpucore.h
 * Exact reductions, histograms, vector arithmetic and memory management on the CPU and on CUDA.
 *
 * Every result is the exact answer rounded once, so it has the same bits on every backend. A call takes
 * its queue, then its output, then its inputs. Any options pointer may be NULL, and a zeroed field
 * selects its default.
 */
#ifndef GPUCORE_H
#define GPUCORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** @cond */
/* Tells gcc that a function does not read through a const pointer, which may point at an output. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__) && !defined(__CUDACC__)
#define GPUCORE_UNREAD(argument) __attribute__((access(none, argument)))
#else
#define GPUCORE_UNREAD(argument)
#endif
/** @endcond */

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif

/** @defgroup status Status and errors
 * @{ */

/** What a call returns. A call that is refused has written nothing. */
typedef enum gpucore_status {
    GPUCORE_OK,                /**< Success. */
    GPUCORE_ERROR_ARGUMENT,    /**< A bad argument, or bad offsets, edges or indices in the data. */
    GPUCORE_ERROR_NO_DEVICE,   /**< No usable GPU meets the request. */
    GPUCORE_ERROR_NO_MEMORY,   /**< Host or device memory ran out. */
    GPUCORE_ERROR_OVERFLOW,    /**< A result did not fit; it holds the nearest value that does. */
    GPUCORE_ERROR_UNSUPPORTED, /**< This build, device or stream state cannot do that. */
    GPUCORE_ERROR_DEVICE       /**< The GPU failed, and its work keeps failing. */
} gpucore_status;

/** The enumerator's name, such as "GPUCORE_OK". */
const char *gpucore_status_name(gpucore_status status);
/** This thread's latest failure as a sentence that names the call and the cause; "" before any. */
const char *gpucore_last_error(void);
/** The library's version as "major.minor.patch". */
const char *gpucore_version(void);

/** @}
 * @defgroup views Views
 * A view describes memory that the caller owns, on the host or on a device.
 * @{ */

/** An element type. */
typedef enum gpucore_type {
    GPUCORE_NONE,     /**< The type of a zeroed view, which stands for "not given". */
    GPUCORE_I8 = 100, /**< int8_t */
    GPUCORE_U8,       /**< uint8_t */
    GPUCORE_I16,      /**< int16_t */
    GPUCORE_U16,      /**< uint16_t */
    GPUCORE_I32,      /**< int32_t */
    GPUCORE_U32,      /**< uint32_t */
    GPUCORE_I64,      /**< int64_t */
    GPUCORE_U64,      /**< uint64_t */
    GPUCORE_F16,      /**< IEEE 754 binary16 */
    GPUCORE_BF16,     /**< bfloat16 */
    GPUCORE_F32,      /**< float */
    GPUCORE_F64       /**< double */
} gpucore_type;

/** A typed matrix. Element (r, c) lies at data + r * row_stride_bytes + c * col_stride_bytes. */
typedef struct gpucore_view {
    void *data;              /**< Element (0, 0), aligned for its type. May be NULL in an empty view. */
    gpucore_type type;       /**< The element type. */
    bool read_only;          /**< Refused as an output. The macros set it for a pointer to const. */
    size_t rows;             /**< The number of rows; 1 in a vector. */
    size_t cols;             /**< The number of columns. */
    size_t row_stride_bytes; /**< The distance from one row to the next. */
    size_t col_stride_bytes; /**< The distance from one column to the next. */
} gpucore_view;

/** A row of `count` adjacent elements. */
GPUCORE_UNREAD(2) gpucore_view gpucore_vector(gpucore_type type, const void *data, size_t count);
/** A row of `count` elements that lie `stride_bytes` apart. */
GPUCORE_UNREAD(2)
gpucore_view gpucore_strided(gpucore_type type, const void *data, size_t count, size_t stride_bytes);
/** A dense row-major matrix. */
GPUCORE_UNREAD(2) gpucore_view gpucore_matrix(gpucore_type type, const void *data, size_t rows, size_t cols);
/** A matrix whose rows lie `pitch_bytes` apart. Every call refuses it if the pitch is less than a row. */
GPUCORE_UNREAD(2)
gpucore_view gpucore_pitched(gpucore_type type, const void *data, size_t rows, size_t cols,
                             size_t pitch_bytes);
/** The same elements with rows and columns exchanged. */
gpucore_view gpucore_transposed(gpucore_view view);
/** The `rows` x `cols` elements from (`row`, `col`) on. Every call refuses it if they leave `view`. */
gpucore_view gpucore_window(gpucore_view view, size_t row, size_t col, size_t rows, size_t cols);

/** The same view with its `read_only` field set. */
static inline gpucore_view gpucore_with_read_only(gpucore_view view, bool read_only)
{
    view.read_only = read_only;
    return view;
}

#ifndef __cplusplus
/* clang-format off */
/** The gpucore_type that `p` points to. Plain char and bool are GPUCORE_U8; `void *` does not compile. */
#define GPUCORE_TYPE_OF(p) _Generic(*(p),                                                                  \
    bool: GPUCORE_U8, char: GPUCORE_U8, signed char: GPUCORE_I8, unsigned char: GPUCORE_U8,                \
    short: GPUCORE_I16, unsigned short: GPUCORE_U16, int: GPUCORE_I32, unsigned: GPUCORE_U32,              \
    long: sizeof(long) == 8 ? GPUCORE_I64 : GPUCORE_I32,                                                   \
    unsigned long: sizeof(long) == 8 ? GPUCORE_U64 : GPUCORE_U32,                                          \
    long long: GPUCORE_I64, unsigned long long: GPUCORE_U64, float: GPUCORE_F32, double: GPUCORE_F64)
/** Whether `p` points to const. */
#define GPUCORE_IS_CONST(p) _Generic(1 ? (p) : (void *)(char *)0, const void *: true, default: false)
/* clang-format on */
#else
#define GPUCORE_TYPE_OF(p) (decltype(gpucore_pointee(p))::type)
#define GPUCORE_IS_CONST(p) (sizeof gpucore_constness(p) == 2)
#endif

/** @cond */
/* Without the conditional, clang takes a variable whose address is passed here to stay uninitialised. A
 * writable view goes round gpucore_with_read_only(), whose one-byte store stalls the view's next copy. */
#define GPUCORE_VIEW_OF(maker, p, ...)                                                                       \
    (GPUCORE_IS_CONST(p)                                                                                     \
         ? gpucore_with_read_only(maker(GPUCORE_TYPE_OF(p), 1 ? (p) : NULL, __VA_ARGS__), true)              \
         : maker(GPUCORE_TYPE_OF(p), 1 ? (p) : NULL, __VA_ARGS__))
/** @endcond */

/** The one element at `p`. Like the macros below, it takes the type from `p` and evaluates `p` once. */
#define GPUCORE_SCALAR(p) GPUCORE_VIEW_OF(gpucore_vector, p, 1)
/** gpucore_vector() of a typed pointer. */
#define GPUCORE_VECTOR(p, count) GPUCORE_VIEW_OF(gpucore_vector, p, (count))
/** gpucore_matrix() of a typed pointer. */
#define GPUCORE_MATRIX(p, rows, cols) GPUCORE_VIEW_OF(gpucore_matrix, p, (rows), (cols))
/** gpucore_pitched() of a typed pointer. */
#define GPUCORE_PITCHED(p, rows, cols, pitch_bytes)                                                          \
    GPUCORE_VIEW_OF(gpucore_pitched, p, (rows), (cols), (pitch_bytes))
/** One member of each of `count` structs, as a vector. */
#define GPUCORE_FIELD(structs, member, count)                                                                \
    GPUCORE_VIEW_OF(gpucore_strided, &(structs)->member, (count), sizeof *(structs))

/** @}
 * @defgroup queues Devices, queues and events
 * @{ */

/** Where a queue computes. */
typedef enum gpucore_backend {
    GPUCORE_AUTO,      /**< A GPU if one works, else the CPU; each call runs where it finishes first. */
    GPUCORE_CPU = 200, /**< The CPU; CUDA is never touched. */
    GPUCORE_CUDA       /**< All arithmetic runs on the GPU; opening fails without one. */
} gpucore_backend;

/** What gpucore_device_query() reports. */
typedef struct gpucore_device_info {
    char name[256];                 /**< The product name. */
    int compute_capability;         /**< 90 for 9.0. */
    size_t memory;                  /**< Bytes of device memory. */
    int multiprocessors;            /**< The number of streaming multiprocessors. */
    double bandwidth;               /**< Peak bytes a second of the memory bus. */
    int max_threads_per_block;      /**< The largest block. */
    size_t shared_memory_per_block; /**< The most shared memory that a block can ask for, in bytes. */
    size_t cache_bytes;             /**< The size of the L2 cache. */
    int copy_engines;               /**< Copies that can run beside kernels. */
    bool integrated;                /**< The GPU shares the host's memory. */
    bool maps_host_memory;          /**< Kernels can use pinned memory in place. */
    unsigned char uuid[16];         /**< The device's identity. */
} gpucore_device_info;

/** The number of CUDA devices; 0 without a driver or in a build without CUDA. */
int gpucore_device_count(void);
/** Describes device 0 to gpucore_device_count() - 1. */
gpucore_status gpucore_device_query(int device, gpucore_device_info *info);

/** Replaces malloc and free for the host memory that a queue uses. Give both functions or neither. */
typedef struct gpucore_allocator {
    /** Returns NULL on failure. `alignment` is a power of two, and `bytes` a multiple of it. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory); /**< Takes back a block from `allocate`. */
    void *user;                                /**< Passed to both. */
} gpucore_allocator;

/** Options of gpucore_open(). */
typedef struct gpucore_options {
    gpucore_backend backend; /**< Default: the environment's GPUCORE_BACKEND, else GPUCORE_AUTO. */
    const int *devices;  /**< Default: the caller's current device, else the best that meets the minimums. */
    size_t device_count; /**< The length of `devices`. */
    int min_compute_capability; /**< Devices below this are passed over, or refused if listed. */
    size_t min_device_memory;   /**< Likewise devices with fewer bytes. */
    size_t device_memory_limit; /**< The most bytes that this queue may hold on each device. */
    unsigned threads; /**< Default: the environment's GPUCORE_THREADS, else the CPUs this process may use. */
    gpucore_allocator allocator; /**< Default: the C library's. */
} gpucore_options;

/** A blocking queue from gpucore_open(), or a stream from gpucore_open_stream(). */
typedef struct gpucore_queue gpucore_queue;

/** What gpucore_query() reports. Its strings last until the queue is closed. */
typedef struct gpucore_queue_info {
    gpucore_backend backend; /**< GPUCORE_CPU or GPUCORE_CUDA. */
    const char *reason;      /**< Why that backend was chosen. */
    uint64_t cpu_bytes;      /**< Input given to the CPU so far; an accumulator's result reads its state. */
    uint64_t gpu_bytes;      /**< Likewise to a GPU. */
    int device;              /**< The queue's main device, or -1. */
    unsigned threads;        /**< The most CPU threads that a call uses. */
    const char *instruction_set; /**< "scalar", "avx2", "avx512" or "neon". */
    uint64_t bytes_copied;       /**< Bytes moved between host and device so far. */
    size_t memory_in_use;        /**< Bytes in blocks from gpucore_alloc(). */
    size_t memory_cached;        /**< Bytes in freed blocks that are kept for reuse. */
} gpucore_queue_info;

/** Opens a blocking queue: its calls have finished when they return, and may come from many threads. */
gpucore_status gpucore_open(gpucore_queue **queue, const gpucore_options *options);

/** Asks gpucore_open_stream() to create a CUDA stream of its own. */
#define GPUCORE_NEW_STREAM ((void *)-1)

/**
 * Opens a stream, whose calls run in order and, with device and pinned views, return once queued.
 * `native` is the caller's cudaStream_t (0 is CUDA's default stream) or GPUCORE_NEW_STREAM.
 * A stream belongs to one thread at a time.
 */
gpucore_status gpucore_open_stream(gpucore_queue *parent, gpucore_queue **stream, void *native);
/** Waits for the queue's work and returns any late error. */
gpucore_status gpucore_wait(gpucore_queue *queue);
/** Waits, releases the queue and returns any late error. Refused while streams of the queue are open. */
gpucore_status gpucore_close(gpucore_queue *queue);
/** Reports the queue's backend and its counters. */
gpucore_status gpucore_query(gpucore_queue *queue, gpucore_queue_info *info);
/** The cudaStream_t on which the queue's work runs; NULL on the CPU backend. */
void *gpucore_native_stream(gpucore_queue *queue);

/** A point in a queue's order of work. */
typedef struct gpucore_event gpucore_event;

/** Creates an event for `queue` and its streams. */
gpucore_status gpucore_event_create(gpucore_queue *queue, gpucore_event **event);
/** Sets the event to the end of the work queued so far. */
gpucore_status gpucore_record(gpucore_queue *queue, gpucore_event *event);
/** Makes the queue's later work wait for the event. The caller does not wait. */
gpucore_status gpucore_run_after(gpucore_queue *queue, gpucore_event *event);
/** Waits until the work before the event has finished. */
gpucore_status gpucore_event_wait(gpucore_event *event);
/** Tells, without waiting, whether the work before the event has finished. */
gpucore_status gpucore_event_done(gpucore_event *event, bool *done);
/** The time from one recorded event to another. Waits for both. */
gpucore_status gpucore_event_elapsed(gpucore_event *start, gpucore_event *stop, double *seconds);
/** Releases an event. NULL is allowed. */
void gpucore_event_destroy(gpucore_event *event);

/** @}
 * @defgroup memory Memory
 * @{ */

/** A kind of memory. On the CPU backend all are ordinary host memory. */
typedef enum gpucore_memory {
    GPUCORE_DEVICE = 300,  /**< The GPU's own memory. */
    GPUCORE_PINNED,        /**< Host memory that every GPU reads and writes in place. */
    GPUCORE_WRITE_COMBINED /**< Pinned memory for data that the CPU writes and never reads. */
} gpucore_memory;

/** Allocates `count` elements of `size` bytes; NULL means failure. A zero count gives a block too. */
void *gpucore_alloc(gpucore_queue *queue, gpucore_memory kind, size_t count, size_t size);
/** Frees a block after the calls already made on `queue`. Other queues must have finished with it. */
gpucore_status gpucore_free(gpucore_queue *queue, void *memory);
/** Returns cached blocks to the system. */
gpucore_status gpucore_trim(gpucore_queue *queue);
/** Makes the caller's host memory behave as pinned memory until gpucore_unpin(). */
GPUCORE_UNREAD(2) gpucore_status gpucore_pin(gpucore_queue *queue, const void *memory, size_t bytes);
/** Ends a gpucore_pin() of the same address. */
GPUCORE_UNREAD(2) gpucore_status gpucore_unpin(gpucore_queue *queue, const void *memory);
/** Copies in any direction and layout. Converts when the types differ; a scalar `x` fills `out`. */
gpucore_status gpucore_copy(gpucore_queue *queue, gpucore_view out, gpucore_view x);

/** @}
 * @defgroup elementwise Element by element
 * Operands have one type. An input with one row or one column is repeated to the shape of `out`.
 * @{ */

/** An operation of gpucore_map(), gpucore_reduce() or gpucore_scan(). */
typedef enum gpucore_op {
    GPUCORE_MIN = 400, /**< The smaller, or as a reduction the smallest. -0 is below +0; NaN spreads. */
    GPUCORE_MAX,       /**< The larger, or as a reduction the largest. */

    GPUCORE_ADD = 420,          /**< a + b; integers wrap. */
    GPUCORE_SUBTRACT,           /**< a - b; integers wrap. */
    GPUCORE_MULTIPLY,           /**< a * b; integers wrap. */
    GPUCORE_DIVIDE,             /**< a / b of floats. */
    GPUCORE_ADD_SATURATED,      /**< a + b, held to the type's range. */
    GPUCORE_SUBTRACT_SATURATED, /**< a - b, held to the type's range. */
    GPUCORE_LESS,               /**< a < b as a byte, 0 or 1. */
    GPUCORE_LESS_EQUAL,         /**< a <= b as a byte. */
    GPUCORE_GREATER,            /**< a > b as a byte. */
    GPUCORE_GREATER_EQUAL,      /**< a >= b as a byte. */
    GPUCORE_EQUAL,              /**< a == b as a byte. */
    GPUCORE_NOT_EQUAL,          /**< a != b as a byte. */

    GPUCORE_SUM = 460,    /**< The sum. */
    GPUCORE_ARGMIN,       /**< The int64_t index of the first NaN, else of the first smallest value. */
    GPUCORE_ARGMAX,       /**< The int64_t index of the first NaN, else of the first largest value. */
    GPUCORE_MEAN,         /**< The sum over the count. */
    GPUCORE_VARIANCE,     /**< The squared distances from the mean, summed and divided by n - ddof. */
    GPUCORE_STDDEV,       /**< The square root of the exact variance. */
    GPUCORE_NORM1,        /**< The sum of magnitudes. */
    GPUCORE_NORM2,        /**< The square root of the sum of squares. */
    GPUCORE_NORM_INF,     /**< The largest magnitude. */
    GPUCORE_COUNT,        /**< The number of elements, less those skipped. */
    GPUCORE_COUNT_NONZERO /**< The number of elements other than +0 and -0, less those skipped. */
} gpucore_op;

/** out = a + b. */
gpucore_status gpucore_add(gpucore_queue *queue, gpucore_view out, gpucore_view a, gpucore_view b);
/** out = a `op` b, for GPUCORE_MIN to GPUCORE_NOT_EQUAL. */
gpucore_status gpucore_map(gpucore_queue *queue, gpucore_op op, gpucore_view out, gpucore_view a,
                           gpucore_view b);
/** out = a * b + c, rounded once. */
gpucore_status gpucore_fma(gpucore_queue *queue, gpucore_view out, gpucore_view a, gpucore_view b,
                           gpucore_view c);

/** @}
 * @defgroup reductions Reductions
 * `out` is a row or column with one element a result. Its type is the caller's choice, except that an
 * integer type needs an integer result, min and max keep the input's type, and indices are int64_t.
 * @{ */

/** What a call treats as one sequence. */
typedef enum gpucore_axis {
    GPUCORE_WHOLE,         /**< All elements, in row-major order. */
    GPUCORE_PER_ROW = 500, /**< Each row. */
    GPUCORE_PER_COLUMN     /**< Each column. */
} gpucore_axis;

/** Options of the reductions. Give at most one of `axis`, `channels` and `offsets`. */
typedef struct gpucore_reduce_options {
    gpucore_axis axis;    /**< One result in all, for each row or for each column. */
    size_t channels;      /**< Each row interleaves this many channels, and each gets a result. */
    gpucore_view offsets; /**< k + 1 ascending row-major positions that bound k segments. */
    bool skip_nan;        /**< Leave out NaN inputs; in a dot, each pair that holds one. */
    unsigned ddof;        /**< Variance and standard deviation divide by n - ddof. */
} gpucore_reduce_options;

/** One result of gpucore_reduce_many(). */
typedef struct gpucore_request {
    gpucore_op op;    /**< The reduction. */
    gpucore_view out; /**< Where its results go. */
} gpucore_request;

/** The exact sum of all of `x`, rounded once to the type of `out`. */
gpucore_status gpucore_sum(gpucore_queue *queue, gpucore_view out, gpucore_view x);
/**
 * The exact sum of unrounded products. `y` has the type of `x`, and is repeated if it has one row or one
 * column, so that per row this is a matrix times a vector.
 */
gpucore_status gpucore_dot(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_view y,
                           const gpucore_reduce_options *options);
/** One reduction: GPUCORE_MIN, GPUCORE_MAX, or GPUCORE_SUM to GPUCORE_COUNT_NONZERO. */
gpucore_status gpucore_reduce(gpucore_queue *queue, gpucore_op op, gpucore_view out, gpucore_view x,
                              const gpucore_reduce_options *options);

/** The most requests in one gpucore_reduce_many(). */
#define GPUCORE_MAX_REQUESTS 32

/** Several reductions in one pass over `x`. */
gpucore_status gpucore_reduce_many(gpucore_queue *queue, const gpucore_request *requests, size_t count,
                                   gpucore_view x, const gpucore_reduce_options *options);

/** @}
 * @defgroup histograms Histograms
 * `out` has one element a bin. Bin i holds edge[i] <= x < edge[i + 1], and the last bin its upper edge too.
 * @{ */

/** How values map to bins. Make one with the three functions below. */
typedef struct gpucore_bins {
    int kind;           /**< Which function made it. */
    double low;         /**< The first even edge. */
    double high;        /**< The last even edge. */
    gpucore_view edges; /**< Given edges. */
} gpucore_bins;

/** Bins of equal width from `low` to `high`. */
gpucore_bins gpucore_even_bins(double low, double high);
/** Bins between ascending edges, of which there is one more than bins. */
gpucore_bins gpucore_edge_bins(gpucore_view edges);
/** Bins for integers: v is in bin v. */
gpucore_bins gpucore_integer_bins(void);

/** Options of the histograms. Give at most one of `axis` and `channels`. */
typedef struct gpucore_histogram_options {
    gpucore_view weights; /**< Sum these exactly instead of counting. */
    gpucore_axis axis;    /**< One histogram for each row or column, each a row of `out`. */
    size_t channels;      /**< One histogram for each interleaved channel. */
    bool accumulate;      /**< Add to what an integer `out` and `outside` hold. */
    gpucore_view outside; /**< Receives three counts a histogram: below, above, NaN. */
} gpucore_histogram_options;

/** Counts or weighs `x` by bin. */
gpucore_status gpucore_histogram(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_bins bins,
                                 const gpucore_histogram_options *options);
/** Counts or weighs pairs: `x` picks the row of `out`, `y` the column. */
gpucore_status gpucore_histogram2d(gpucore_queue *queue, gpucore_view out, gpucore_view x,
                                   gpucore_bins x_bins, gpucore_view y, gpucore_bins y_bins,
                                   const gpucore_histogram_options *options);
/** Writes the edges of `bins` into `out`, a vector of doubles with one more element than bins. */
gpucore_status gpucore_bin_edges(gpucore_queue *queue, gpucore_view out, gpucore_bins bins);

/** @}
 * @defgroup sequences Scan, select, look-up and sort
 * @{ */

/** Options of gpucore_scan(). */
typedef struct gpucore_scan_options {
    gpucore_axis axis; /**< Scan all elements, each row or each column. */
    bool exclusive;    /**< Leave each element out of its own result. */
} gpucore_scan_options;

/** The running GPUCORE_SUM, GPUCORE_MIN or GPUCORE_MAX. Each prefix sum is exact and rounded once. */
gpucore_status gpucore_scan(gpucore_queue *queue, gpucore_op op, gpucore_view out, gpucore_view x,
                            const gpucore_scan_options *options);
/** Keeps, in order, each `x` whose `mask` byte is not 0. `count` receives how many there are. */
gpucore_status gpucore_select(gpucore_queue *queue, gpucore_view out, gpucore_view count, gpucore_view x,
                              gpucore_view mask);
/** out[i] = table[indices[i]]. An index out of range is an error. */
gpucore_status gpucore_lookup(gpucore_queue *queue, gpucore_view out, gpucore_view table,
                              gpucore_view indices);

/** Options of gpucore_sort(). */
typedef struct gpucore_sort_options {
    bool descending;    /**< Largest first. */
    gpucore_view order; /**< Optional `int64_t`s: receives each sorted key's position in `x`. */
} gpucore_sort_options;

/** A stable sort of all of `x`, in row-major order, into as many elements of its type; `out` may be `x`.
 * -0 is below +0; NaNs keep their bits and come last in either direction. */
gpucore_status gpucore_sort(gpucore_queue *queue, gpucore_view out, gpucore_view x,
                            const gpucore_sort_options *options);

/** @}
 * @defgroup filters Filters
 * @{ */

/** The most rows, and the most columns, of a filter's taps. */
#define GPUCORE_MAX_TAPS_SIDE 15

/** What a filter reads beyond the edge of `x`. */
typedef enum gpucore_border {
    GPUCORE_CLAMP = 600, /**< The nearest element. */
    GPUCORE_WRAP,        /**< The opposite side. */
    GPUCORE_MIRROR,      /**< The reflection about the edge element: c b | a b c. */
    GPUCORE_ZERO         /**< Zero. */
} gpucore_border;

/** Each `out` is the exact dot of `taps` (odd sides, not flipped) with the window of `x` centred there,
 * rounded once; integers saturate. `x` and `out` have one shape and any types, and share no memory. `taps`
 * has any floating-point type. In ordinary host memory it is read during the call, and a stream does not
 * wait. */
gpucore_status gpucore_filter(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_view taps,
                              gpucore_border border);

/** @}
 * @defgroup accumulators Accumulators
 * Exact partial results that can be added to, merged and stored. Any split of the data and any order of
 * merges gives the bits of the single call.
 * @{ */

/** Works on the queue that it was made with, and belongs to one thread at a time. */
typedef struct gpucore_accumulator gpucore_accumulator;

/**
 * An empty accumulator of `count` reductions, other than argmin and argmax, of elements of `type`.
 * GPUCORE_COUNT is always among them. The options may ask for channels or for GPUCORE_PER_COLUMN; the first
 * data then fixes the number of columns.
 */
gpucore_status gpucore_accumulator_create(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                          const gpucore_op *ops, size_t count, gpucore_type type,
                                          const gpucore_reduce_options *options);
/** Takes in more data. On a stream, device and pinned data is queued without waiting. */
gpucore_status gpucore_accumulator_add(gpucore_accumulator *accumulator, gpucore_view x);
/** Writes what gpucore_reduce() would for all the data so far. More may be added afterwards. */
gpucore_status gpucore_accumulator_result(gpucore_accumulator *accumulator, gpucore_op op, gpucore_view out);

/** An empty accumulator of a dot, which gpucore_accumulator_result() gives as GPUCORE_SUM. */
gpucore_status gpucore_accumulator_create_dot(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                              gpucore_type type, const gpucore_reduce_options *options);
/** Takes in more pairs, as gpucore_dot() does. */
gpucore_status gpucore_accumulator_add_dot(gpucore_accumulator *accumulator, gpucore_view x, gpucore_view y);

/** Options of an accumulator of histograms. */
typedef struct gpucore_accumulator_histogram_options {
    gpucore_type weight_type; /**< Sum weights of this type instead of counting. */
    size_t channels; /**< One histogram for each interleaved channel, or for each of so many columns. */
} gpucore_accumulator_histogram_options;

/** An empty histogram of `count` bins for elements of `type`. Given edges are copied. */
gpucore_status gpucore_accumulator_create_histogram(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                                    gpucore_type type, gpucore_bins bins, size_t count,
                                                    const gpucore_accumulator_histogram_options *options);
/** Takes in more values. `weights` is a zeroed view if the histogram counts. */
gpucore_status gpucore_accumulator_add_histogram(gpucore_accumulator *accumulator, gpucore_view x,
                                                 gpucore_view weights);
/** An empty histogram of pairs, with `x_count` rows and `y_count` columns of bins. It has no channels. */
gpucore_status gpucore_accumulator_create_histogram2d(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                                      gpucore_type x_type, gpucore_bins x_bins,
                                                      size_t x_count, gpucore_type y_type,
                                                      gpucore_bins y_bins, size_t y_count,
                                                      const gpucore_accumulator_histogram_options *options);
/** Takes in more pairs. `weights` is a zeroed view if the histogram counts. */
gpucore_status gpucore_accumulator_add_histogram2d(gpucore_accumulator *accumulator, gpucore_view x,
                                                   gpucore_view y, gpucore_view weights);
/** Writes the bins of either kind of histogram. `outside`, unless it is a zeroed view, receives three counts
 * a histogram: below, above, NaN. */
gpucore_status gpucore_accumulator_result_histogram(gpucore_accumulator *accumulator, gpucore_view out,
                                                    gpucore_view outside);

/** Adds all that `from` holds to `into`. They must have been made alike, on any two queues. */
gpucore_status gpucore_accumulator_merge(gpucore_accumulator *into, gpucore_accumulator *from);
/** Forgets all data, and keeps the number of columns. */
gpucore_status gpucore_accumulator_reset(gpucore_accumulator *accumulator);
/** Writes a portable copy to host memory, and its length to `*size`. With `bytes` NULL, or too little
 * `capacity`, which is an error, it only sets `*size`. Equal states give equal bytes. */
gpucore_status gpucore_accumulator_save(gpucore_accumulator *accumulator, void *bytes, size_t capacity,
                                        size_t *size);
/** Makes an accumulator from saved bytes in host memory. Truncated or damaged bytes give
 * GPUCORE_ERROR_ARGUMENT, and those of a newer format GPUCORE_ERROR_UNSUPPORTED. */
gpucore_status gpucore_accumulator_load(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                        const void *bytes, size_t size);
/** Releases an accumulator, before or after its queue is closed. NULL is allowed. */
void gpucore_accumulator_destroy(gpucore_accumulator *accumulator);

/** @} */

#ifdef __cplusplus
}

/** @cond */
/* What _Generic does in C. These are never called, and so never defined. */
extern "C++" {
template <gpucore_type Type>
struct gpucore_tag {
    static constexpr gpucore_type type = Type;
};
gpucore_tag<GPUCORE_U8> gpucore_pointee(const bool *);
gpucore_tag<GPUCORE_U8> gpucore_pointee(const char *);
gpucore_tag<GPUCORE_I8> gpucore_pointee(const signed char *);
gpucore_tag<GPUCORE_U8> gpucore_pointee(const unsigned char *);
gpucore_tag<GPUCORE_I16> gpucore_pointee(const short *);
gpucore_tag<GPUCORE_U16> gpucore_pointee(const unsigned short *);
gpucore_tag<GPUCORE_I32> gpucore_pointee(const int *);
gpucore_tag<GPUCORE_U32> gpucore_pointee(const unsigned *);
gpucore_tag<sizeof(long) == 8 ? GPUCORE_I64 : GPUCORE_I32> gpucore_pointee(const long *);
gpucore_tag<sizeof(long) == 8 ? GPUCORE_U64 : GPUCORE_U32> gpucore_pointee(const unsigned long *);
gpucore_tag<GPUCORE_I64> gpucore_pointee(const long long *);
gpucore_tag<GPUCORE_U64> gpucore_pointee(const unsigned long long *);
gpucore_tag<GPUCORE_F32> gpucore_pointee(const float *);
gpucore_tag<GPUCORE_F64> gpucore_pointee(const double *);
char (&gpucore_constness(void *))[1];
char (&gpucore_constness(const void *))[2];
}
/** @endcond */
#endif
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
