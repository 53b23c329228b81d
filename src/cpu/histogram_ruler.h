/* The line and the tables by which the CPU finds the slots of one dimension. */
#ifndef GPUCORE_CPU_HISTOGRAM_RULER_H
#define GPUCORE_CPU_HISTOGRAM_RULER_H

#include "cpu/kernels/histogram.h"

/* Of the tables that so many elements repay; a multiple of 64. */
size_t gpucore_cpu_ruler_bytes(const bin_rule *rule, size_t elements);

slot_ruler gpucore_cpu_ruler(const bin_rule *rule, size_t elements, char *tables);

#endif
