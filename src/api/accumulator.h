/* The check that every call on an accumulator makes. */
#ifndef GPUCORE_API_ACCUMULATOR_H
#define GPUCORE_API_ACCUMULATOR_H

#include "core/accumulator.h"

/* Refuses NULL, a closed queue and a second thread. After success, accumulator_leave() must follow. */
gpucore_status gpucore_accumulator_enter(const char *name, gpucore_accumulator *accumulator);

static inline gpucore_status accumulator_leave(gpucore_accumulator *accumulator, gpucore_status status)
{
    atomic_store_explicit(&accumulator->busy, false, memory_order_release);
    return status;
}

#endif
