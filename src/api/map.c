/* gpucore_copy, gpucore_add, gpucore_map and gpucore_fma. */
#include "core/map.h"
#include "api/check.h"

/* Checks an input beside the checked output, and makes it an operand of the same shape. */
NUMERIC gpucore_status take_input(gpucore_operand *operand, const char *name, const gpucore_view *input,
                                  const gpucore_view *out)
{
    *operand = (gpucore_operand){.view = *input, .access = ACCESS_READ};
    gpucore_status status = gpucore_check_input(name, input);
    if (status == GPUCORE_OK)
        status = gpucore_check_repeated(name, &operand->view, "out", out);
    return status == GPUCORE_OK ? gpucore_check_apart_or_same("out", out, name, input) : status;
}

NUMERIC gpucore_status take_output(gpucore_operand *operand, gpucore_queue *queue, const gpucore_view *out)
{
    *operand = (gpucore_operand){.view = *out, .access = ACCESS_WRITE};
    const gpucore_status status = gpucore_check_pointer("queue", queue);
    return status == GPUCORE_OK ? gpucore_check_output("out", out) : status;
}

NUMERIC gpucore_status check_type(const char *name, const gpucore_view *view, const gpucore_view *a)
{
    if (view->type == a->type)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has type %s, but a has type %s", name,
                        gpucore_type_name(view->type), gpucore_type_name(a->type));
}

NUMERIC gpucore_status check_result_type(gpucore_op op, const gpucore_view *out, const gpucore_view *a)
{
    const bool saturates = op == GPUCORE_ADD_SATURATED || op == GPUCORE_SUBTRACT_SATURATED;
    if (type_is_float(a->type) ? saturates : op == GPUCORE_DIVIDE)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s needs %s, but a has type %s", gpucore_op_name(op),
                            saturates ? "integers" : "floats", gpucore_type_name(a->type));
    if (op < GPUCORE_LESS)
        return check_type("out", out, a);
    if (type_size(out->type) == 1)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out has type %s, but %s writes bytes",
                        gpucore_type_name(out->type), gpucore_op_name(op));
}

/* ELEMENT_COPY for what is no operation of gpucore_map(). */
NUMERIC element_op element_op_of(gpucore_op op)
{
    switch (op) {
    case GPUCORE_MIN:
        return ELEMENT_MIN;
    case GPUCORE_MAX:
        return ELEMENT_MAX;
    case GPUCORE_ADD:
        return ELEMENT_ADD;
    case GPUCORE_SUBTRACT:
        return ELEMENT_SUBTRACT;
    case GPUCORE_MULTIPLY:
        return ELEMENT_MULTIPLY;
    case GPUCORE_DIVIDE:
        return ELEMENT_DIVIDE;
    case GPUCORE_ADD_SATURATED:
        return ELEMENT_ADD_SATURATED;
    case GPUCORE_SUBTRACT_SATURATED:
        return ELEMENT_SUBTRACT_SATURATED;
    case GPUCORE_LESS:
    case GPUCORE_GREATER:
        return ELEMENT_LESS;
    case GPUCORE_LESS_EQUAL:
    case GPUCORE_GREATER_EQUAL:
        return ELEMENT_LESS_EQUAL;
    case GPUCORE_EQUAL:
        return ELEMENT_EQUAL;
    case GPUCORE_NOT_EQUAL:
        return ELEMENT_NOT_EQUAL;
    default:
        return ELEMENT_COPY;
    }
}

NUMERIC gpucore_status map_two(gpucore_queue *queue, gpucore_op op, const gpucore_view *out,
                               const gpucore_view *a, const gpucore_view *b)
{
    if (element_op_of(op) == ELEMENT_COPY)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "op is %s, which does not work element by element",
                            gpucore_op_name(op));
    const bool exchange = op == GPUCORE_GREATER || op == GPUCORE_GREATER_EQUAL;
    gpucore_operand operands[3];
    gpucore_status status = take_output(&operands[0], queue, out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[exchange ? 2 : 1], "a", a, out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[exchange ? 1 : 2], "b", b, out);
    if (status == GPUCORE_OK)
        status = check_type("b", b, a);
    if (status == GPUCORE_OK)
        status = check_result_type(op, out, a);
    return status == GPUCORE_OK ? gpucore_map_operands(queue, element_op_of(op), operands) : status;
}

gpucore_status gpucore_add(gpucore_queue *queue, gpucore_view out, gpucore_view a, gpucore_view b)
{
    return gpucore_report(__func__, map_two(queue, GPUCORE_ADD, &out, &a, &b));
}

gpucore_status gpucore_map(gpucore_queue *queue, gpucore_op op, gpucore_view out, gpucore_view a,
                           gpucore_view b)
{
    return gpucore_report(__func__, map_two(queue, op, &out, &a, &b));
}

gpucore_status gpucore_fma(gpucore_queue *queue, gpucore_view out, gpucore_view a, gpucore_view b,
                           gpucore_view c)
{
    gpucore_operand operands[4];
    gpucore_status status = take_output(&operands[0], queue, &out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[1], "a", &a, &out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[2], "b", &b, &out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[3], "c", &c, &out);
    if (status == GPUCORE_OK)
        status = check_type("b", &b, &a);
    if (status == GPUCORE_OK)
        status = check_type("c", &c, &a);
    if (status == GPUCORE_OK)
        status = check_type("out", &out, &a);
    if (status == GPUCORE_OK)
        status = gpucore_map_operands(queue, ELEMENT_FMA, operands);
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_copy(gpucore_queue *queue, gpucore_view out, gpucore_view x)
{
    gpucore_operand operands[2];
    gpucore_status status = take_output(&operands[0], queue, &out);
    if (status == GPUCORE_OK)
        status = take_input(&operands[1], "x", &x, &out);
    if (status == GPUCORE_OK)
        status = gpucore_map_operands(queue, ELEMENT_COPY, operands);
    return gpucore_report(__func__, status);
}
