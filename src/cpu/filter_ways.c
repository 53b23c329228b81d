/* Picks the narrowest lanes in which a filter is exact, or in which its bounds decide most outputs. */
#include "cpu/filter.h"

static bool taps_are_floats(const gpucore_filter_job *job)
{
    bool all = true;
    for (size_t i = 0; i < view_count(&job->taps); i++)
        all &= (float)job->weights[i] == job->weights[i];
    return all;
}

/* The shift that makes the taps whole, if their magnitudes then total less than `limit`, with room to round a
 * sum of bytes; else 0. */
static unsigned whole_shift(const gpucore_filter_job *job, double limit)
{
    const int shift = max_int(filter_fraction_bits(job), 1);
    return shift < 64 && (filter_gain(job) + 0x1p-8) * (double)(UINT64_C(1) << shift) < limit
               ? (unsigned)shift
               : 0;
}

void gpucore_filter_choose_ways(const gpucore_filter_job *job, filter_way *ways)
{
    const gpucore_type from = job->x.type, to = job->out.type;
    const int sum_bits = type_is_float(from) ? INT16_MAX : type_bits(from) + filter_growth_bits(job);
    ways[0] = ways[1] = (filter_way){sum_bits <= DBL_MANT_DIG ? METHOD_SUM
                                     : to == GPUCORE_F64      ? METHOD_ENCLOSE_CLOSELY
                                                              : METHOD_ENCLOSE,
                                     GPUCORE_F64, 0};
    /* Floats seldom decide the last bit of a 16-bit integer that is made from others. */
    const bool is_fine =
        type_size(from) == 2 && type_size(to) == 2 && !type_is_float(from) && !type_is_float(to);
    const unsigned short_shift =
        type_size(from) == 1 && !type_is_float(to) ? whole_shift(job, INT16_MAX >> 8) : 0;
    if (short_shift)
        ways[0] = (filter_way){METHOD_SUM, GPUCORE_I16, short_shift};
    else if (sum_bits <= FLT_MANT_DIG)
        ways[0].type = GPUCORE_F32;
    else if (type_size(from) <= 2 && type_size(to) <= 2 && !is_fine && taps_are_floats(job))
        ways[0] = (filter_way){METHOD_ENCLOSE, GPUCORE_F32, 0};
    else if (from == GPUCORE_I64 || from == GPUCORE_U64)
        ways[1] = (filter_way){METHOD_WHOLE, from, whole_shift(job, 0x1.fp62)};
}
