#include "support/elements.h"

#include <math.h>
#include <string.h>

#include "support/oracle.h"

const gpucore_type test_types[] = {GPUCORE_I8,  GPUCORE_U8,   GPUCORE_I16, GPUCORE_U16,
                                   GPUCORE_I32, GPUCORE_U32,  GPUCORE_I64, GPUCORE_U64,
                                   GPUCORE_F16, GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};
const gpucore_type test_float_types[] = {GPUCORE_F16, GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};

/* In the order of gpucore_type. */
static const struct {
    const char *name;
    size_t size;
    int fraction_bits;
} traits[TEST_TYPE_COUNT] = {{"i8", 1, 0},   {"u8", 1, 0},   {"i16", 2, 0},  {"u16", 2, 0},
                             {"i32", 4, 0},  {"u32", 4, 0},  {"i64", 8, 0},  {"u64", 8, 0},
                             {"f16", 2, 10}, {"bf16", 2, 7}, {"f32", 4, 23}, {"f64", 8, 52}};

const char *test_type_name(gpucore_type type)
{
    return traits[type - GPUCORE_I8].name;
}

size_t test_type_size(gpucore_type type)
{
    return traits[type - GPUCORE_I8].size;
}

bool test_is_float(gpucore_type type)
{
    return traits[type - GPUCORE_I8].fraction_bits > 0;
}

bool test_is_signed(gpucore_type type)
{
    return test_type_name(type)[0] != 'u';
}

test_format test_format_of(gpucore_type type)
{
    int fraction_bits = traits[type - GPUCORE_I8].fraction_bits;
    int sign_position = 8 * (int)test_type_size(type) - 1;
    int bias = (1 << (sign_position - fraction_bits - 1)) - 1;
    uint64_t sign = UINT64_C(1) << sign_position, unit = UINT64_C(1) << fraction_bits;
    return (test_format){.fraction_bits = fraction_bits,
                         .least_exponent = 1 - bias - fraction_bits,
                         .sign = sign,
                         .infinity = sign - unit,
                         .nan = sign - unit / 2};
}

void *test_address(gpucore_view view, size_t row, size_t col)
{
    return (char *)view.data + row * view.row_stride_bytes + col * view.col_stride_bytes;
}

uint64_t test_get_bits(gpucore_view view, size_t row, size_t col)
{
    uint64_t bits = 0;
    memcpy(&bits, test_address(view, row, col), test_type_size(view.type));
    return bits;
}

void test_set_bits(gpucore_view view, size_t row, size_t col, uint64_t bits)
{
    memcpy(test_address(view, row, col), &bits, test_type_size(view.type));
}

int64_t test_get_integer(gpucore_view view, size_t row, size_t col)
{
    uint64_t sign = test_is_signed(view.type) ? UINT64_C(1) << (8 * test_type_size(view.type) - 1) : 0;
    return (int64_t)((test_get_bits(view, row, col) ^ sign) - sign);
}

double test_get_double(gpucore_view view, size_t row, size_t col)
{
    uint64_t bits = test_get_bits(view, row, col);
    if (!test_is_float(view.type))
        return test_is_signed(view.type) ? (double)test_get_integer(view, row, col) : (double)bits;

    test_format format = test_format_of(view.type);
    uint64_t magnitude = bits & ~format.sign;
    double sign = bits & format.sign ? -1 : 1;
    if (magnitude >= format.infinity)
        return magnitude == format.infinity ? sign * INFINITY : NAN;
    uint64_t exponent_field = magnitude >> format.fraction_bits;
    uint64_t doublings = exponent_field ? exponent_field - 1 : 0;
    uint64_t significand = magnitude - (doublings << format.fraction_bits);
    return sign * ldexp((double)significand, format.least_exponent + (int)doublings);
}

void test_set_double(gpucore_view view, size_t row, size_t col, double value)
{
    if (view.type == GPUCORE_F64 && !isnan(value)) {
        *(double *)test_address(view, row, col) = value;
    } else if (view.type == GPUCORE_F32 && !isnan(value)) {
        *(float *)test_address(view, row, col) = (float)value;
    } else {
        MPFR_DECL_INIT(exact, 64);
        mpfr_set_d(exact, value, MPFR_RNDN);
        oracle_set(view, row, col, exact);
    }
}
