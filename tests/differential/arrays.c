/* Random calls whose result is an array like their input. */
#include "differential/call.h"

static void draw_output(drawn_call *call, gpucore_type type, shape size, size_t input)
{
    const gpucore_view view = call->views[input];
    const bool has_distinct_elements =
        view.row_stride_bytes && view.col_stride_bytes && view.row_stride_bytes != view.col_stride_bytes;
    if (view.rows == size.rows && view.cols == size.cols && has_distinct_elements &&
        test_type_size(view.type) == test_type_size(type) && one_in(3)) {
        alias_operand(call, OUT, input);
        call->views[OUT].type = type;
    } else {
        place_operand(call, OUT, type, size);
    }
}

static gpucore_status run_copy(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    return gpucore_copy(queue, views[OUT], views[X]);
}

void draw_copy(drawn_call *call)
{
    call->name = "gpucore_copy";
    call->run = run_copy;
    call->oracle = copy_by_oracle;
    const shape size = draw_shape(call);
    const gpucore_type type = draw_type();
    draw_input(call, X, type, draw_repeated_shape(size));
    draw_output(call, one_in(3) ? type : draw_type(), size, X);
}

static gpucore_status run_map(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    if (call->op_count == 0)
        return gpucore_fma(queue, views[OUT], views[X], views[Y], views[Z]);
    if (call->ops[0] == GPUCORE_ADD)
        return gpucore_add(queue, views[OUT], views[X], views[Y]);
    return gpucore_map(queue, call->ops[0], views[OUT], views[X], views[Y]);
}

static gpucore_op draw_map_op(gpucore_type type)
{
    if (one_in(6))
        return one_in(2) ? GPUCORE_MIN : GPUCORE_MAX;
    const gpucore_op op = (gpucore_op)(GPUCORE_ADD + test_random_below(GPUCORE_NOT_EQUAL - GPUCORE_ADD + 1));
    if (op < GPUCORE_DIVIDE || op > GPUCORE_SUBTRACT_SATURATED)
        return op;
    if (test_is_float(type))
        return GPUCORE_DIVIDE;
    return one_in(2) ? GPUCORE_ADD_SATURATED : GPUCORE_SUBTRACT_SATURATED;
}

void draw_map(drawn_call *call)
{
    const shape size = draw_shape(call);
    const gpucore_type type = draw_type();
    const size_t inputs = one_in(5) ? 3 : 2;
    call->name = inputs == 3 ? "gpucore_fma" : "gpucore_map";
    call->run = run_map;
    call->oracle = map_by_oracle;
    if (inputs == 2)
        call->ops[call->op_count++] = draw_map_op(type);
    for (size_t place = X; place < inputs; place++) {
        if (place > X && one_in(10))
            alias_operand(call, place, X);
        else
            draw_input(call, place, type, draw_repeated_shape(size));
    }
    const gpucore_type byte = one_in(2) ? GPUCORE_U8 : GPUCORE_I8;
    draw_output(call, call->ops[0] >= GPUCORE_LESS ? byte : type, size, test_random_below(inputs));
}

static gpucore_status run_scan(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    const gpucore_scan_options options = {.axis = call->axis, .exclusive = call->flag};
    return gpucore_scan(queue, call->ops[0], views[OUT], views[X], &options);
}

void draw_scan(drawn_call *call)
{
    static const gpucore_op ops[] = {GPUCORE_SUM, GPUCORE_SUM, GPUCORE_SUM,
                                     GPUCORE_SUM, GPUCORE_MIN, GPUCORE_MAX};
    call->name = "gpucore_scan";
    call->run = run_scan;
    call->oracle = scan_by_oracle;
    call->ops[call->op_count++] = ops[test_random_below(COUNT_OF(ops))];
    call->flag = one_in(2);
    draw_axis(call);
    const shape size = draw_shape(call);
    gpucore_type type = draw_input(call, X, draw_type(), size).type;
    if (call->ops[0] == GPUCORE_SUM && one_in(2))
        type = test_is_float(type) ? draw_float_type() : draw_type();
    draw_output(call, type, size, X);
}

static gpucore_status run_select(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    return gpucore_select(queue, views[OUT], views[SECOND_OUT], views[X], views[Y]);
}

void draw_select(drawn_call *call)
{
    call->name = "gpucore_select";
    call->run = run_select;
    call->oracle = select_by_oracle;
    const shape size = draw_shape(call);
    const gpucore_type type = draw_input(call, X, draw_type(), size).type;
    const gpucore_type byte = one_in(2) ? GPUCORE_U8 : GPUCORE_I8;
    const gpucore_view mask = draw_input(call, Y, byte, draw_repeated_shape(size));
    if (!one_in(3))
        fill_below(mask, 1 + test_random_below(3));
    const size_t count = size.rows * size.cols;
    const size_t room = one_in(3) ? test_random_below(count + 3) : count;
    place_operand(call, OUT, type, draw_vector_shape(room));
    place_operand(call, SECOND_OUT, draw_type(), (shape){1, 1});
}

static gpucore_status run_lookup(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    return gpucore_lookup(queue, views[OUT], views[Y], views[X]);
}

void draw_lookup(drawn_call *call)
{
    call->name = "gpucore_lookup";
    call->run = run_lookup;
    call->oracle = lookup_by_oracle;
    call->writes_despite_error = true;
    const size_t entries = one_in(4) ? 256 : draw_size(call->most_bits);
    const shape table = draw_vector_shape(entries);
    const gpucore_type type = draw_input(call, Y, draw_type(), table).type;
    const shape size = draw_shape(call);
    const gpucore_view indices = draw_input(call, X, draw_integer_type(), size);
    if (!one_in(8))
        fill_below(indices, entries + one_in(8));
    draw_output(call, type, size, X);
}

static gpucore_status run_sort(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    const gpucore_sort_options options = {.descending = call->flag, .order = views[SECOND_OUT]};
    return gpucore_sort(queue, views[OUT], views[X], &options);
}

static shape draw_shape_as_large(shape size)
{
    if (one_in(2))
        return size;
    return one_in(2) ? (shape){size.cols, size.rows} : draw_vector_shape(size.rows * size.cols);
}

void draw_sort(drawn_call *call)
{
    call->name = "gpucore_sort";
    call->run = run_sort;
    call->oracle = sort_by_oracle;
    call->flag = one_in(2);
    const shape size = draw_shape(call);
    const gpucore_type type = draw_input(call, X, draw_type(), size).type;
    draw_output(call, type, draw_shape_as_large(size), X);
    if (one_in(2))
        place_operand(call, SECOND_OUT, GPUCORE_I64, draw_shape_as_large(size));
}

static gpucore_status run_filter(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    return gpucore_filter(queue, views[OUT], views[X], views[Y], call->border);
}

static size_t draw_side(void)
{
    return 1 + 2 * test_random_below(one_in(4) ? GPUCORE_MAX_TAPS_SIDE / 2 + 1 : 3);
}

void draw_filter(drawn_call *call)
{
    call->name = "gpucore_filter";
    call->run = run_filter;
    call->oracle = filter_by_oracle;
    call->border = (gpucore_border)(GPUCORE_CLAMP + test_random_below(GPUCORE_ZERO - GPUCORE_CLAMP + 1));
    const size_t rows = draw_side();
    const shape taps = {rows, one_in(2) ? rows : draw_side()};
    /* The reference adds up each window in fixed point. */
    call->most_bits -= taps.rows * taps.cols > 25 ? 6 : 3;
    const shape size = draw_shape(call);
    const gpucore_type type = draw_input(call, X, one_in(5) ? GPUCORE_U8 : draw_type(), size).type;
    place_operand(call, OUT, one_in(2) ? type : draw_type(), size);
    /* The specialised kernels need taps that the host can see. */
    call->favoured = one_in(2) ? TEST_HOST : call->favoured;
    draw_input(call, Y, draw_float_type(), taps);
}
