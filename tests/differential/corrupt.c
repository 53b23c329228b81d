/* Wrong arguments. Each function here returns what it did, or NULL if that would leave the call valid. */
#include "differential/call.h"

static size_t draw_place(const drawn_call *call)
{
    size_t place;
    do
        place = test_random_below(OPERAND_COUNT);
    while (call->views[place].type == GPUCORE_NONE);
    return place;
}

static bool is_empty(const gpucore_view *view)
{
    return view->rows == 0 || view->cols == 0;
}

static const char *corrupt_description(gpucore_view *view)
{
    static const int types[] = {1, GPUCORE_I8 - 1, GPUCORE_F64 + 1, GPUCORE_SUM, -1};
    if (one_in(2)) {
        view->type = (gpucore_type)types[test_random_below(COUNT_OF(types))];
        return "an unknown type";
    }
    if (view->cols > 0 && view->rows > 1 && one_in(2)) {
        const size_t pitch = (view->cols - 1) * test_type_size(view->type);
        *view = gpucore_pitched(view->type, view->data, view->rows, view->cols, pitch);
        return "a pitch less than a row";
    }
    *view = gpucore_window(*view, 0, one_in(2) ? 1 : SIZE_MAX, view->rows, view->cols + is_empty(view));
    return "a window that leaves its parent";
}

static const char *corrupt_addresses(gpucore_view *view)
{
    const size_t size = test_type_size(view->type);
    size_t *stride = view->cols > 1 ? &view->col_stride_bytes : &view->row_stride_bytes;
    const bool has_stride = view->rows * view->cols > 1;
    if (is_empty(view))
        return NULL;
    switch (test_random_below(5)) {
    case 0:
        view->data = NULL;
        return "a NULL pointer";
    case 1:
        view->data = (char *)view->data + size / 2;
        return size > 1 ? "a misaligned pointer" : NULL;
    case 2:
        *stride += size / 2;
        return size > 1 && has_stride ? "a misaligned stride" : NULL;
    case 3:
        *stride = one_in(2) ? 0 - size : SIZE_MAX / 2 + 1;
        return has_stride ? "a negative stride" : NULL;
    default:
        view->rows = one_in(2) ? SIZE_MAX : SIZE_MAX / 2 + 1;
        return "too many rows";
    }
}

static const char *corrupt_output(drawn_call *call, size_t place)
{
    gpucore_view *out = &call->views[place];
    if (!is_output(place) || is_empty(out))
        return NULL;
    if (one_in(4)) {
        out->read_only = true;
        return "a read-only output";
    }
    if (one_in(3)) {
        out->col_stride_bytes = out->rows > 1 && one_in(2) ? out->row_stride_bytes : 0;
        return out->cols > 1 ? "an output that overlaps itself" : NULL;
    }
    const size_t other_place = draw_place(call);
    const gpucore_view *other = &call->views[other_place];
    /* An input that is repeated to the shape of an empty `x` has no bytes either. */
    if (other_place == place || is_empty(other) || is_empty(&call->views[X]))
        return NULL;
    const size_t row = test_random_below(other->rows);
    char *element = test_address(*other, row, test_random_below(other->cols));
    out->data = element - (uintptr_t)element % test_type_size(out->type);
    call->memories[place] = call->memories[other_place];
    return out->data != other->data ? "an output that overlaps another operand" : NULL;
}

static const char *corrupt_option(drawn_call *call)
{
    static const int values[] = {-1, 1, GPUCORE_F32, GPUCORE_MAX + 1, GPUCORE_COUNT_NONZERO + 1, 1000};
    const int value = values[test_random_below(COUNT_OF(values))];
    switch (test_random_below(5)) {
    case 0:
        call->ops[call->op_count / 2] = (gpucore_op)value;
        return call->op_count ? "an unknown operation" : NULL;
    case 1:
        call->axis = (gpucore_axis)value;
        return call->takes_axis ? "an unknown axis" : NULL;
    case 2:
        if (!call->border)
            return NULL;
        call->border = (gpucore_border)value;
        return "an unknown border";
    case 3:
        if (!call->bins[0].kind)
            return NULL;
        call->bins[0].kind = 0;
        return "bins that no function made";
    default:
        call->without_queue = true;
        return "a NULL queue";
    }
}

static const char *corrupt_anything(drawn_call *call)
{
    const size_t place = draw_place(call);
    switch (test_random_below(6)) {
    case 0:
        return corrupt_description(&call->views[place]);
    case 1:
        return corrupt_option(call);
    case 2:
    case 3:
        return corrupt_addresses(&call->views[place]);
    default:
        return corrupt_output(call, place);
    }
}

void corrupt(drawn_call *call)
{
    const drawn_call valid = *call;
    do {
        *call = valid;
        call->corruption = corrupt_anything(call);
    } while (!call->corruption);
}

void disturb(drawn_call *call)
{
    call->is_disturbed = true;
    const size_t place = draw_place(call);
    gpucore_view *view = &call->views[place];
    /* An operand that is changed in place has to stay the identical view. */
    for (size_t other = 0; other < OPERAND_COUNT; other++)
        if (other != place && call->views[other].data == view->data && view->data)
            return;
    const gpucore_type type = draw_type();
    if (test_type_size(type) <= test_type_size(view->type) && one_in(2))
        view->type = type;
    else if (one_in(3))
        *view = gpucore_transposed(*view);
    else if (one_in(2))
        view->rows = test_random_below(view->rows + 1);
    else
        view->cols = test_random_below(view->cols + 1);
}
