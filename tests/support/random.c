#include "support/random.h"

#include <string.h>

#include "support/harness.h"

/* SplitMix64: a counter and a mixing function. */
static const uint64_t counter_step = 0x9e3779b97f4a7c15;
static uint64_t counter;

static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

void test_seed(uint64_t seed)
{
    counter = seed;
}

uint64_t test_hash(uint64_t seed, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof seed) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        seed = mix(seed + counter_step) ^ word;
    }
    return mix(seed + size);
}

uint64_t test_random_bits(void)
{
    counter += counter_step;
    return mix(counter);
}

size_t test_random_below(size_t limit)
{
    return test_random_bits() % limit;
}

double test_random_unit(void)
{
    return (double)(test_random_bits() >> 11) * 0x1p-53;
}

const char *test_distribution_name(test_distribution distribution)
{
    static const char *const names[] = {"uniform", "normal", "wide", "cancelling", "constant", "special"};
    return names[distribution];
}

/* A sum of uniform values is near enough to normal and, unlike libm's functions, the same on every machine.
 */
static void draw_normal(gpucore_view x, size_t i)
{
    double value = 0;
    for (int term = 0; term < 3; term++)
        value += 2 * test_random_unit() - 1;
    if (!test_is_float(x.type))
        value = 20 * value + (test_is_signed(x.type) ? 0 : 100);
    test_set_double(x, 0, i, value);
}

static uint64_t negated(gpucore_type type, uint64_t bits)
{
    return test_is_float(type) ? bits ^ test_format_of(type).sign : 0 - bits;
}

static uint64_t with_any_sign(gpucore_type type, uint64_t bits)
{
    return test_is_signed(type) && test_random_below(2) ? negated(type, bits) : bits;
}

static uint64_t wide_bits(gpucore_type type)
{
    if (test_is_float(type))
        return with_any_sign(type, test_random_below(test_format_of(type).infinity));
    size_t length = 1 + test_random_below(8 * test_type_size(type) - test_is_signed(type));
    return with_any_sign(type, test_random_bits() >> (64 - length));
}

static uint64_t special_bits(gpucore_type type)
{
    if (!test_is_float(type)) {
        uint64_t top = UINT64_C(1) << (8 * test_type_size(type) - 1);
        const uint64_t choices[] = {0, 1, top - 1, top, top + 1, UINT64_MAX};
        return choices[test_random_below(COUNT_OF(choices))];
    }
    test_format format = test_format_of(type);
    uint64_t least_normal = UINT64_C(1) << format.fraction_bits, largest = format.infinity - 1;
    uint64_t signalling_nan = format.infinity + 1;
    const uint64_t choices[] = {
        0, 1, least_normal - 1, least_normal, largest, format.infinity, format.nan, signalling_nan};
    return with_any_sign(type, choices[test_random_below(COUNT_OF(choices))]);
}

static void draw(gpucore_view x, size_t i, test_distribution distribution)
{
    size_t paired = x.cols > 3 ? (x.cols - 2) / 2 * 2 : 0;
    if (distribution == TEST_UNIFORM && test_is_float(x.type))
        test_set_double(x, 0, i, test_random_unit());
    else if (distribution == TEST_UNIFORM)
        test_set_bits(x, 0, i, test_random_bits());
    else if (distribution == TEST_WIDE)
        test_set_bits(x, 0, i, wide_bits(x.type));
    else if (distribution == TEST_CANCELLING && i < paired)
        test_set_bits(x, 0, i, i % 2 ? negated(x.type, test_get_bits(x, 0, i - 1)) : wide_bits(x.type));
    else if (distribution == TEST_CONSTANT && i > 0)
        test_set_bits(x, 0, i, test_get_bits(x, 0, 0));
    else if (distribution == TEST_SPECIAL && test_random_below(8) == 0)
        test_set_bits(x, 0, i, special_bits(x.type));
    else
        draw_normal(x, i);
}

static void shuffle(gpucore_view x)
{
    for (size_t i = 1; i < x.cols; i++) {
        size_t other = test_random_below(i + 1);
        uint64_t bits = test_get_bits(x, 0, i);
        test_set_bits(x, 0, i, test_get_bits(x, 0, other));
        test_set_bits(x, 0, other, bits);
    }
}

gpucore_view test_random(gpucore_type type, size_t rows, size_t cols, test_distribution distribution)
{
    gpucore_view matrix = test_matrix(type, rows, cols), flat = matrix;
    flat.rows = 1;
    flat.cols = rows * cols;
    for (size_t i = 0; i < flat.cols; i++)
        draw(flat, i, distribution);
    if (distribution == TEST_CANCELLING)
        shuffle(flat);
    return matrix;
}
