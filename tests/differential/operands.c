/* Random sizes, types and layouts. */
#include <string.h>

#include "differential/call.h"

enum { BLOCK_ALIGNMENT = 256, GUARD_BYTES = 64, MOST_OFFSET = 17 };

bool one_in(size_t odds)
{
    return test_random_below(odds) == 0;
}

size_t draw_size(unsigned bits)
{
    if (one_in(40))
        return 0;
    const size_t first = test_random_below(bits + 1);
    const size_t second = test_random_below(bits + 2);
    const size_t power = (size_t)1 << (first < second ? first : second);
    if (power > 2 && one_in(3))
        return power - 1 + test_random_below(3);
    return power - test_random_below((power + 1) / 2);
}

shape draw_vector_shape(size_t count)
{
    return one_in(4) ? (shape){count, 1} : (shape){1, count};
}

shape draw_shape(const drawn_call *call)
{
    const size_t count = draw_size(call->most_bits);
    if (one_in(3))
        return draw_vector_shape(count);
    unsigned bits = 0;
    while (count >> 2 * bits > 1)
        bits++;
    const size_t side = draw_size(bits + 1);
    const size_t other = side ? (count + side - 1) / side : count % 100;
    return one_in(2) ? (shape){side, other} : (shape){other, side};
}

shape draw_repeated_shape(shape full)
{
    if (one_in(3)) {
        full.rows = one_in(3) ? full.rows : 1;
        full.cols = one_in(2) ? full.cols : 1;
    }
    return full;
}

gpucore_type draw_integer_type(void)
{
    return test_types[test_random_below(TEST_INTEGER_TYPE_COUNT)];
}

gpucore_type draw_float_type(void)
{
    static const gpucore_type types[] = {GPUCORE_F16, GPUCORE_BF16, GPUCORE_F32,
                                         GPUCORE_F32, GPUCORE_F64,  GPUCORE_F64};
    return types[test_random_below(COUNT_OF(types))];
}

gpucore_type draw_type(void)
{
    return one_in(2) ? draw_integer_type() : draw_float_type();
}

static size_t span_of(gpucore_view view)
{
    if (view.rows == 0 || view.cols == 0)
        return 0;
    return (view.rows - 1) * view.row_stride_bytes + (view.cols - 1) * view.col_stride_bytes +
           test_type_size(view.type);
}

/* Any of: a field of a struct, a window or padded rows, a transpose. */
static gpucore_view draw_layout(gpucore_type type, shape size, bool *has_spare_field)
{
    const bool transposed = one_in(3);
    const size_t rows = transposed ? size.cols : size.rows, cols = transposed ? size.rows : size.cols;
    const size_t fields = one_in(3) ? 2 + test_random_below(4) : 1;
    size_t padding = one_in(2) ? 0 : 1 + test_random_below(9);
    if (one_in(4))
        padding = 16 - cols % 16;
    gpucore_view view = gpucore_matrix(type, NULL, rows, cols);
    view.col_stride_bytes = fields * test_type_size(type);
    view.row_stride_bytes = cols * view.col_stride_bytes + padding * test_type_size(type);
    *has_spare_field = fields > 1;
    return transposed ? gpucore_transposed(view) : view;
}

/* Puts the operand between the elements of an earlier one, if one has room. */
static bool interleave(drawn_call *call, size_t place, gpucore_type type, shape size)
{
    for (size_t other = 0; other < OPERAND_COUNT; other++) {
        gpucore_view view = call->views[other];
        if (!call->has_spare_field[other] || view.rows != size.rows || view.cols != size.cols ||
            test_type_size(view.type) < test_type_size(type))
            continue;
        view.data = (char *)view.data + test_type_size(view.type);
        view.type = type;
        view.read_only = false;
        call->has_spare_field[other] = false;
        call->views[place] = view;
        call->memories[place] = call->memories[other];
        return true;
    }
    return false;
}

gpucore_view place_operand(drawn_call *call, size_t place, gpucore_type type, shape size)
{
    if (one_in(2) && interleave(call, place, type, size))
        return call->views[place];

    const test_memory memory = call->favoured < TEST_MEMORY_COUNT
                                   ? call->favoured
                                   : (test_memory)test_random_below(TEST_MEMORY_COUNT);
    gpucore_view view = gpucore_matrix(type, NULL, size.rows, size.cols);
    if (one_in(2)) {
        bool has_spare_field = false;
        const gpucore_view sparse = draw_layout(type, size, &has_spare_field);
        if (call->used[memory] + span_of(sparse) < IMAGE_BYTES / 2) {
            view = sparse;
            call->has_spare_field[place] = has_spare_field && span_of(view) > 0;
        }
    }
    /* The stride of a single row means nothing. */
    if (view.rows == 1 && one_in(4))
        view.row_stride_bytes = test_random_below(100);

    const size_t offset = one_in(2) ? 0 : test_random_below(MOST_OFFSET);
    const size_t start = BLOCK_ALIGNMENT + offset * test_type_size(type);
    const size_t bytes =
        (start + span_of(view) + GUARD_BYTES + BLOCK_ALIGNMENT - 1) & -(size_t)BLOCK_ALIGNMENT;
    assert_true(call->used[memory] + bytes <= IMAGE_BYTES);
    unsigned char *block = call->images[memory] + call->used[memory];
    memset(block, TEST_GUARD_BYTE, bytes);
    call->used[memory] += bytes;
    view.data = span_of(view) == 0 && one_in(2) ? NULL : block + start;
    call->memories[place] = memory;
    call->views[place] = view;
    return view;
}

gpucore_view draw_input(drawn_call *call, size_t place, gpucore_type type, shape size)
{
    fill_with_values(place_operand(call, place, type, size));
    gpucore_view *view = &call->views[place];
    view->read_only = one_in(2);
    if (one_in(20)) {
        /* One row or column throughout, or sliding windows. */
        const bool rows_are_far = view->row_stride_bytes > view->col_stride_bytes;
        if (one_in(2))
            *(one_in(2) ? &view->row_stride_bytes : &view->col_stride_bytes) = 0;
        else if (rows_are_far && view->row_stride_bytes == view->cols * view->col_stride_bytes)
            view->row_stride_bytes = view->col_stride_bytes;
        call->has_spare_field[place] = false;
    }
    return *view;
}

void alias_operand(drawn_call *call, size_t place, size_t other)
{
    call->views[place] = gpucore_with_read_only(call->views[other], false);
    call->memories[place] = call->memories[other];
}

void draw_axis(drawn_call *call)
{
    static const gpucore_axis axes[] = {GPUCORE_WHOLE, GPUCORE_WHOLE, GPUCORE_PER_ROW, GPUCORE_PER_COLUMN};
    call->takes_axis = true;
    call->axis = axes[test_random_below(COUNT_OF(axes))];
}
