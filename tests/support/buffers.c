#include "support/buffers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "support/harness.h"

enum { ALIGNMENT = 256, GUARD_SIZE = 256, MOST_OFFSET = 16 };

typedef struct buffer {
    struct buffer *earlier;
    size_t mark; /* how many buffers are earlier */
    test_placement where;
    unsigned char *bytes;
    size_t size;
    gpucore_view view;
} buffer;

static buffer *latest;

/* ---- The three kinds of memory. Transfers use cudart, so they do not rely on the code under test. ---- */

static void *host_bytes(size_t size)
{
    void *bytes = NULL;
    if (posix_memalign(&bytes, ALIGNMENT, size ? size : 1) != 0)
        test_fail("no host memory for %zu bytes", size);
    return bytes;
}

static void *allocate(test_memory memory, size_t size)
{
    if (memory == TEST_HOST)
        return host_bytes(size);
    void *bytes = memory == TEST_PINNED ? gpucore_alloc(test_queue(), GPUCORE_PINNED, size, 1) : NULL;
#ifdef GPUCORE_HAVE_CUDA
    if (memory == TEST_DEVICE)
        (void)cudaMalloc(&bytes, size);
#endif
    if (!bytes)
        test_fail("no pinned or device memory for %zu bytes", size);
    return bytes;
}

static void deallocate(test_memory memory, void *bytes)
{
    if (memory == TEST_HOST)
        free(bytes);
    else if (memory == TEST_PINNED)
        (void)gpucore_free(test_queue(), bytes);
#ifdef GPUCORE_HAVE_CUDA
    else
        (void)cudaFree(bytes);
#endif
}

static void transfer(void *to, const void *from, size_t size)
{
#ifdef GPUCORE_HAVE_CUDA
    if (test_on_cuda()) {
        /* An upload may return before it lands, and the library's streams need not wait for it. */
        cudaError_t error = cudaMemcpy(to, from, size, cudaMemcpyDefault);
        if (error == cudaSuccess)
            error = cudaStreamSynchronize(NULL);
        if (error != cudaSuccess)
            test_fail("copying a test buffer: %s", cudaGetErrorString(error));
        return;
    }
#endif
    memcpy(to, from, size);
}

static unsigned char *download(const void *from, size_t size)
{
    unsigned char *copy = host_bytes(size);
    transfer(copy, from, size);
    return copy;
}

/* ---- Layouts ---- */

static gpucore_view lay_out(gpucore_type type, size_t rows, size_t cols, test_layout layout)
{
    size_t size = test_type_size(type);
    gpucore_view view = {.type = type, .rows = rows, .cols = cols};
    if (layout == TEST_TRANSPOSED) {
        view.row_stride_bytes = size;
        view.col_stride_bytes = (rows ? rows : 1) * size;
    } else {
        view.col_stride_bytes = layout == TEST_STRIDED ? 3 * size : size;
        view.row_stride_bytes = (layout == TEST_PITCHED ? cols + 3 : cols) * view.col_stride_bytes;
    }
    return view;
}

static size_t span_of(gpucore_view view)
{
    if (view.rows == 0 || view.cols == 0)
        return 0;
    return (view.rows - 1) * view.row_stride_bytes + (view.cols - 1) * view.col_stride_bytes +
           test_type_size(view.type);
}

gpucore_view test_fenced(gpucore_view values)
{
    enum { ROOM = 1 << 16 };
    static char *pages;
    if (!pages) {
        pages = mmap(NULL, 2 * (size_t)ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_ptr_not_equal(pages, MAP_FAILED);
        assert_int_equal(mprotect(pages + ROOM, ROOM, PROT_NONE), 0);
    }
    const size_t bytes = span_of(values);
    assert_in_range(bytes, 1, ROOM);
    values.data = memcpy(pages + ROOM - bytes, values.data, bytes);
    return values;
}

void test_copy_elements(gpucore_view to, gpucore_view from)
{
    size_t size = test_type_size(to.type);
    size_t run = to.col_stride_bytes == size && from.col_stride_bytes == size ? to.cols : 1;
    for (size_t row = 0; row < to.rows && to.cols > 0; row++) {
        char *target = test_address(to, row, 0);
        const char *source = test_address(from, row, 0);
        for (size_t col = 0; col < to.cols; col += run)
            memcpy(target + col * to.col_stride_bytes, source + col * from.col_stride_bytes, run * size);
    }
}

static void fill_elements(gpucore_view view, int byte)
{
    size_t size = test_type_size(view.type);
    size_t run = view.col_stride_bytes == size ? view.cols : 1;
    for (size_t row = 0; row < view.rows; row++)
        for (size_t col = 0; col < view.cols; col += run)
            memset(test_address(view, row, col), byte, run * size);
}

/* The buffer's view, moved into a host image of its bytes. */
static gpucore_view view_in_image(const buffer *of, unsigned char *image)
{
    gpucore_view view = of->view;
    view.data = image + ((unsigned char *)view.data - of->bytes);
    return view;
}

/* ---- Making buffers ---- */

test_placement test_any_placement(void)
{
    static const test_memory memories[] = {TEST_HOST, TEST_PINNED, TEST_DEVICE, TEST_DEVICE};
    test_placement where = {.memory = memories[test_random_below(COUNT_OF(memories))]};
    if (test_random_below(2))
        where.layout = (test_layout)(TEST_PITCHED + test_random_below(TEST_LAYOUT_COUNT - TEST_PITCHED));
    if (test_random_below(2))
        where.offset = test_random_below(MOST_OFFSET);
    return where;
}

/* `values` is NULL for an output. */
static gpucore_view create(gpucore_view view, test_placement where, const gpucore_view *values)
{
    if (!test_on_cuda())
        where.memory = TEST_HOST;
    size_t start = GUARD_SIZE + where.offset * test_type_size(view.type);
    size_t size = start + span_of(view) + GUARD_SIZE;
    unsigned char *bytes = allocate(where.memory, size);
    view.data = bytes + start;
    buffer *made = host_bytes(sizeof *made);
    *made = (buffer){latest, test_mark(), where, bytes, size, view};
    latest = made;

    unsigned char *image = where.memory == TEST_DEVICE ? host_bytes(size) : bytes;
    memset(image, TEST_GUARD_BYTE, size);
    if (values)
        test_copy_elements(view_in_image(made, image), *values);
    if (where.memory == TEST_DEVICE) {
        transfer(bytes, image, size);
        free(image);
    }
    return view;
}

gpucore_view test_output(gpucore_type type, size_t rows, size_t cols, test_placement where)
{
    return create(lay_out(type, rows, cols, where.layout), where, NULL);
}

gpucore_view test_place(gpucore_view values, test_placement where)
{
    return create(lay_out(values.type, values.rows, values.cols, where.layout), where, &values);
}

gpucore_view test_matrix(gpucore_type type, size_t rows, size_t cols)
{
    gpucore_view matrix = test_output(type, rows, cols, TEST_AT(TEST_HOST));
    fill_elements(matrix, 0);
    return matrix;
}

gpucore_view test_values(gpucore_type type, const double *values, size_t count)
{
    gpucore_view vector = test_matrix(type, 1, count);
    for (size_t i = 0; i < count; i++)
        test_set_double(vector, 0, i, values[i]);
    return vector;
}

gpucore_view test_fetch(gpucore_view view)
{
    if (!test_on_cuda() || span_of(view) == 0)
        return test_place(view, TEST_AT(TEST_HOST));
    view.data = download(view.data, span_of(view));
    gpucore_view dense = test_place(view, TEST_AT(TEST_HOST));
    free(view.data);
    return dense;
}

/* ---- Checking and releasing them ---- */

/* Where the buffer that holds `address` lies, in words. */
static const char *describe(const void *address)
{
    static const char *const memories[] = {"host", "pinned", "device"};
    static const char *const layouts[] = {"dense", "pitched", "transposed", "strided"};
    static char text[96];
    for (const buffer *each = latest; each; each = each->earlier) {
        if ((uintptr_t)address - (uintptr_t)each->bytes < each->size) {
            snprintf(text, sizeof text, "%s, %s, offset %zu", memories[each->where.memory],
                     layouts[each->where.layout], each->where.offset);
            return text;
        }
    }
    return "the case's own memory";
}

static void discard_latest(void)
{
    buffer *gone = latest;
    latest = gone->earlier;
    deallocate(gone->where.memory, gone->bytes);
    free(gone);
}

void test_check_same(gpucore_view actual, gpucore_view expected, const char *file, int line)
{
    if (actual.type != expected.type || actual.rows != expected.rows || actual.cols != expected.cols)
        test_fail_at(file, line, "got %zu x %zu %s but expected %zu x %zu %s", actual.rows, actual.cols,
                     test_type_name(actual.type), expected.rows, expected.cols,
                     test_type_name(expected.type));
    gpucore_view got = test_fetch(actual);
    bool identical = span_of(got) == 0 || (expected.row_stride_bytes == got.row_stride_bytes &&
                                           expected.col_stride_bytes == got.col_stride_bytes &&
                                           memcmp(got.data, expected.data, span_of(got)) == 0);
    for (size_t i = 0; !identical && i < got.rows * got.cols; i++) {
        size_t row = i / got.cols, col = i % got.cols;
        uint64_t got_bits = test_get_bits(got, row, col), expected_bits = test_get_bits(expected, row, col);
        if (got_bits != expected_bits)
            test_fail_at(
                file, line,
                "[%zu, %zu] of %zu x %zu %s (%s) is %.17g (0x%" PRIx64 "), not %.17g (0x%" PRIx64 ")", row,
                col, got.rows, got.cols, test_type_name(got.type), describe(actual.data),
                test_get_double(got, row, col), got_bits, test_get_double(expected, row, col), expected_bits);
    }
    discard_latest();
}

/* Overwrites the elements of a buffer in host memory. */
static void check_guards(const buffer *of)
{
    bool on_device = of->where.memory == TEST_DEVICE;
    unsigned char *image = on_device ? download(of->bytes, of->size) : of->bytes;
    fill_elements(view_in_image(of, image), TEST_GUARD_BYTE);
    size_t intact = memcmp(image, image + 1, of->size - 1) == 0 && image[0] == TEST_GUARD_BYTE ? of->size : 0;
    while (intact < of->size && image[intact] == TEST_GUARD_BYTE)
        intact++;
    if (on_device)
        free(image);
    if (intact < of->size)
        test_fail("a guard was overwritten %td bytes from the start of a %zu x %zu %s buffer (%s)",
                  of->bytes + intact - (unsigned char *)of->view.data, of->view.rows, of->view.cols,
                  test_type_name(of->view.type), describe(of->bytes));
}

size_t test_mark(void)
{
    return latest ? latest->mark + 1 : 0;
}

void test_release_since(size_t mark)
{
    while (test_mark() > mark) {
        check_guards(latest);
        discard_latest();
    }
}

void test_discard_buffers(void)
{
    while (latest)
        discard_latest();
}

uint64_t test_buffers_checksum(void)
{
    uint64_t checksum = 0;
    for (const buffer *each = latest; each; each = each->earlier) {
        unsigned char *image = download(each->bytes, each->size);
        checksum = test_hash(checksum, image, each->size);
        free(image);
    }
    return checksum;
}
