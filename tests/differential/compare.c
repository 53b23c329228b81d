/* Makes a drawn call twice: on dense copies of its operands with the scalar path, and as it was drawn. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "differential/call.h"
#include "queues.h"

enum { ALIGNMENT = 256, SMALL_LIMIT = 1 << 20, LARGER_LIMIT = 6 << 20 };

/* Each stream follows its parent. The CPU has the first two. */
enum { BLOCKING, STREAM, LIMITED, LIMITED_STREAM, AUTOMATIC, AUTOMATIC_STREAM, QUEUE_COUNT };
static const char *const queue_names[] = {"blocking queue", "stream",          "limited queue",
                                          "limited stream", "automatic queue", "automatic stream"};
static const char *const memory_names[] = {"host", "pinned", "device"};

static struct rig {
    bool on_cuda;
    gpucore_queue *scalar, *queues[QUEUE_COUNT];
    unsigned char *images[TEST_MEMORY_COUNT];   /* as drawn, and then as expected */
    unsigned char *memories[TEST_MEMORY_COUNT]; /* what the call works on */
    unsigned char *download;
} rig;

static unsigned char *host_image(void)
{
    unsigned char *bytes = aligned_alloc(ALIGNMENT, IMAGE_BYTES);
    assert_non_null(bytes);
    return bytes;
}

static gpucore_queue *open_scalar_queue(void)
{
    /* The harness sets this variable afresh for each case. */
    setenv("GPUCORE_CPU", "scalar", 1);
    return open_queue((gpucore_options){.backend = GPUCORE_CPU, .threads = 1});
}

void open_rig(void)
{
    close_rig();
    rig.on_cuda = test_on_cuda();
    gpucore_options options = test_options();
    rig.queues[BLOCKING] = open_queue(options);
    if (rig.on_cuda) {
        options.device_memory_limit = SMALL_LIMIT;
        rig.queues[LIMITED] = open_queue(options);
        options.backend = GPUCORE_AUTO;
        options.device_memory_limit = LARGER_LIMIT;
        rig.queues[AUTOMATIC] = open_queue(options);
    }
    for (size_t q = STREAM; q < QUEUE_COUNT && rig.queues[q - 1]; q += 2)
        rig.queues[q] = open_stream(rig.queues[q - 1]);
    rig.scalar = open_scalar_queue();

    for (size_t m = 0; m < TEST_MEMORY_COUNT; m++)
        rig.images[m] = host_image();
    rig.memories[TEST_HOST] = host_image();
    rig.memories[TEST_PINNED] = gpucore_alloc(rig.queues[BLOCKING], GPUCORE_PINNED, IMAGE_BYTES, 1);
    rig.memories[TEST_DEVICE] = gpucore_alloc(rig.queues[BLOCKING], GPUCORE_DEVICE, IMAGE_BYTES, 1);
    assert_true(rig.memories[TEST_PINNED] && rig.memories[TEST_DEVICE]);
    rig.download = host_image();
    delay_queued_work();
}

void close_rig(void)
{
    free(rig.download);
    free(rig.memories[TEST_HOST]);
    for (size_t m = 0; m < TEST_MEMORY_COUNT; m++) {
        free(rig.images[m]);
        if (m != TEST_HOST && rig.memories[m])
            (void)gpucore_free(rig.queues[BLOCKING], rig.memories[m]);
    }
    for (size_t q = QUEUE_COUNT; q-- > 0;)
        if (rig.queues[q])
            (void)gpucore_close(rig.queues[q]);
    if (rig.scalar)
        (void)gpucore_close(rig.scalar);
    rig = (struct rig){0};
}

drawn_call begin_call(unsigned most_bits)
{
    drawn_call call = {.most_bits = most_bits, .favoured = one_in(3) ? TEST_DEVICE : TEST_MEMORY_COUNT};
    memcpy(call.images, rig.images, sizeof call.images);
    return call;
}

static size_t offset_of(const drawn_call *call, size_t place)
{
    return (size_t)((unsigned char *)call->views[place].data - call->images[call->memories[place]]);
}

static bool is_given(const drawn_call *call, size_t place)
{
    return call->views[place].type != GPUCORE_NONE;
}

void print_call(const drawn_call *call)
{
    static const char *const names[] = {"x", "y", "z", "x edges", "y edges", "offsets", "second out", "out"};
    print_error("%s: axis %d, channels %zu, ddof %u, flag %d, border %d\n", call->name, (int)call->axis,
                call->channels, call->ddof, call->flag, (int)call->border);
    if (call->corruption)
        print_error("  with %s\n", call->corruption);
    for (size_t d = 0; d < COUNT_OF(call->bins) && call->bins[d].kind; d++)
        print_error("  bins of kind %d from %a to %a\n", call->bins[d].kind, call->bins[d].low,
                    call->bins[d].high);
    for (size_t place = 0; place < OPERAND_COUNT; place++) {
        const gpucore_view view = call->views[place];
        if (!is_given(call, place))
            continue;
        const bool is_known = view.type >= GPUCORE_I8 && view.type <= GPUCORE_F64;
        print_error("  %s: %zu x %zu %s, strides %zu and %zu, %s + %zu", names[place < OUT ? place : OUT],
                    view.rows, view.cols, is_known ? test_type_name(view.type) : "?", view.row_stride_bytes,
                    view.col_stride_bytes, view.data ? memory_names[call->memories[place]] : "NULL",
                    view.data ? offset_of(call, place) : 0);
        if (place >= OUT && place - OUT < call->op_count)
            print_error(", op %d", (int)call->ops[place - OUT]);
        print_error("\n");
    }
}

static void transfer(test_memory memory, void *to, const void *from, size_t size)
{
    if (memory != TEST_DEVICE || !rig.on_cuda || size == 0) {
        memcpy(to, from, size);
        return;
    }
#ifdef GPUCORE_HAVE_CUDA
    assert_int_equal(cudaMemcpy(to, from, size, cudaMemcpyDefault), cudaSuccess);
    assert_int_equal(cudaStreamSynchronize(NULL), cudaSuccess);
#endif
}

/* Where an operand lies in one copy of the three memories. */
static gpucore_view view_in(unsigned char *const *memories, const drawn_call *call, size_t place)
{
    gpucore_view view = call->views[place];
    if (view.data)
        view.data = memories[call->memories[place]] + offset_of(call, place);
    return view;
}

/* Leaves the bytes of all three memories in `after`. */
static gpucore_status run_as_drawn(gpucore_queue *queue, const drawn_call *call, unsigned char **after)
{
    gpucore_view views[OPERAND_COUNT];
    for (size_t place = 0; place < OPERAND_COUNT; place++)
        views[place] = view_in(rig.memories, call, place);
    for (test_memory m = 0; m < TEST_MEMORY_COUNT; m++) {
        transfer(m, rig.memories[m], call->images[m], call->used[m]);
        after[m] = rig.memories[m];
    }
    /* Replaces the message of any earlier call. */
    assert_status(gpucore_query(NULL, NULL), GPUCORE_ERROR_ARGUMENT);
    const gpucore_status status = call->run(call->without_queue ? NULL : queue, call, views);
    const gpucore_status late = gpucore_wait(queue);
    after[TEST_DEVICE] = rig.download;
    transfer(TEST_DEVICE, rig.download, rig.memories[TEST_DEVICE], call->used[TEST_DEVICE]);
    return status != GPUCORE_OK ? status : late;
}

static void copy_operands(const drawn_call *call, gpucore_view *dense)
{
    for (size_t place = 0; place < OPERAND_COUNT; place++)
        if (is_given(call, place))
            dense[place] = test_place(call->views[place], TEST_AT(TEST_HOST));
}

static gpucore_status run_reference(const drawn_call *call, gpucore_view *dense)
{
    if (call->corruption)
        return GPUCORE_ERROR_ARGUMENT;
    copy_operands(call, dense);
    return (call->reference ? call->reference : call->run)(rig.scalar, call, dense);
}

static bool has_results(const drawn_call *call, gpucore_status status)
{
    return !call->corruption && (status != GPUCORE_ERROR_ARGUMENT || call->writes_despite_error);
}

/* Prints the first few. */
static size_t count_wrong_elements(gpucore_view got, gpucore_view expected, size_t place)
{
    size_t wrong = 0;
    for (size_t i = 0; i < got.rows * got.cols; i++) {
        const size_t row = i / got.cols, col = i % got.cols;
        if (test_get_bits(got, row, col) != test_get_bits(expected, row, col) && wrong++ < 3)
            print_error("[%zu, %zu] is %.17g (0x%" PRIx64 "), not %.17g (0x%" PRIx64 ")\n", row, col,
                        test_get_double(got, row, col), test_get_bits(got, row, col),
                        test_get_double(expected, row, col), test_get_bits(expected, row, col));
    }
    if (wrong)
        print_error("%zu wrong elements in output %td\n", wrong, (ptrdiff_t)place - OUT);
    return wrong;
}

static bool memories_agree(const drawn_call *call, unsigned char *const *after)
{
    for (size_t m = 0; m < TEST_MEMORY_COUNT; m++) {
        if (memcmp(after[m], call->images[m], call->used[m]) == 0)
            continue;
        size_t at = 0;
        while (after[m][at] == call->images[m][at])
            at++;
        print_error("the first wrong byte is at %s + %zu\n", memory_names[m], at);
        for (size_t place = SECOND_OUT; place < OPERAND_COUNT && !call->corruption; place++)
            count_wrong_elements(view_in(after, call, place), call->views[place], place);
        return false;
    }
    return true;
}

static bool statuses_agree(gpucore_status status, gpucore_status expected)
{
    const char *message = gpucore_last_error();
    const bool is_explained = strncmp(message, "gpucore_", 8) == 0 && !strstr(message, "gpucore_query");
    if (status == expected && (status == GPUCORE_OK || is_explained))
        return true;
    print_error("expected %s but got %s (last error: %s)\n", gpucore_status_name(expected),
                gpucore_status_name(status), message);
    return false;
}

bool agrees_with_oracle(const drawn_call *call)
{
    const size_t mark = test_mark();
    gpucore_view got[OPERAND_COUNT] = {0}, expected[OPERAND_COUNT] = {0};
    const gpucore_status status = run_reference(call, got);
    bool agrees = true;
    /* The oracles do not check arguments, and a disturbed call may be refused before it reads any data. */
    if (has_results(call, status) && (status != GPUCORE_ERROR_ARGUMENT || !call->is_disturbed)) {
        copy_operands(call, expected);
        agrees = statuses_agree(status, call->oracle(call, expected));
        for (size_t place = SECOND_OUT; place < OPERAND_COUNT; place++)
            agrees &= count_wrong_elements(got[place], expected[place], place) == 0;
    }
    if (!agrees)
        print_error("on the scalar path, against the oracle\n");
    test_release_since(mark);
    return agrees;
}

bool agrees_with_reference(const drawn_call *call, uint64_t *checksum)
{
    const size_t mark = test_mark();
    const size_t which =
        (one_in(2) ? test_random_below(QUEUE_COUNT) : BLOCKING) % (rig.on_cuda ? QUEUE_COUNT : 2);
    gpucore_view dense[OPERAND_COUNT] = {0};
    const gpucore_status expected = run_reference(call, dense);
    unsigned char *after[TEST_MEMORY_COUNT];
    const gpucore_status status = run_as_drawn(rig.queues[which], call, after);

    /* A call may be refused for want of memory under a limit. Bad offsets or edges can be found late, and
     * then leave any values in the outputs. */
    const bool ran_out = status == GPUCORE_ERROR_NO_MEMORY && which >= LIMITED && !call->corruption;
    const bool is_defined = has_results(call, expected);
    const bool may_fail_late = is_given(call, OFFSETS) || is_given(call, X_EDGES) || is_given(call, Y_EDGES);
    *checksum = test_hash(*checksum, &expected, sizeof expected);
    for (size_t place = SECOND_OUT; place < OPERAND_COUNT && !call->corruption; place++) {
        const gpucore_view result = dense[place];
        if (!is_given(call, place))
            continue;
        if (is_defined)
            *checksum =
                test_hash(*checksum, result.data, result.rows * result.cols * test_type_size(result.type));
        if (!ran_out && (is_defined || may_fail_late))
            test_copy_elements(call->views[place], is_defined ? result : view_in(after, call, place));
    }
    const bool agrees = statuses_agree(status, ran_out ? status : expected) && memories_agree(call, after);
    if (!agrees)
        print_error("on the %s, with %s\n", queue_names[which], gpucore_status_name(status));
    test_release_since(mark);
    return agrees;
}
