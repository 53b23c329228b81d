#include "oracles/arrays.h"

size_t oracle_select(gpucore_view out, gpucore_view x, gpucore_view mask)
{
    size_t kept = 0;
    for (size_t row = 0; row < x.rows; row++)
        for (size_t col = 0; col < x.cols; col++)
            if (test_get_bits(mask, row % mask.rows, col % mask.cols) && kept++ < out.cols)
                test_set_bits(out, 0, kept - 1, test_get_bits(x, row, col));
    return kept;
}

gpucore_status oracle_lookup(gpucore_view out, gpucore_view table, gpucore_view indices)
{
    gpucore_status status = GPUCORE_OK;
    for (size_t row = 0; row < indices.rows; row++) {
        for (size_t col = 0; col < indices.cols; col++) {
            const int64_t index = test_get_integer(indices, row, col);
            const bool is_inside = index >= 0 && (size_t)index < table.cols;
            test_set_bits(out, row, col, is_inside ? test_get_bits(table, 0, (size_t)index) : 0);
            status = is_inside ? status : GPUCORE_ERROR_ARGUMENT;
        }
    }
    return status;
}
