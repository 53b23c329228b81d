/* The reference kernels: one element at a time. */
#include "cpu/map.h"

static void run(const map_span *span)
{
    const size_t in_size = type_size(span->in_type);
    for (size_t i = 0; i < span->count; i++) {
        uint64_t in[ELEMENT_MAX_INPUTS] = {0};
        for (size_t k = 0; k < element_op_inputs(span->op); k++)
            in[k] = element_load(span->in_type, span->in[k] + (span->repeated[k] ? 0 : i * in_size));
        const uint64_t result = span->op == ELEMENT_COPY
                                    ? element_convert(span->out_type, span->in_type, in[0])
                                    : element_apply(span->op, span->in_type, in[0], in[1], in[2]);
        element_store(span->out_type, span->out + i * type_size(span->out_type), result);
    }
}

static void move(const gpucore_view *out, const gpucore_view *x)
{
    for (size_t row = 0; row < out->rows; row++)
        for (size_t col = 0; col < out->cols; col++)
            element_store(x->type, view_at(out, row, col), element_load(x->type, view_at(x, row, col)));
}

static void fence(void)
{
}

const map_kernels gpucore_map_kernels_scalar = {run, move, fence};
