/* Late errors: what a kernel finds wrong while it runs. C11 and CUDA. */
#ifndef GPUCORE_CORE_FAULT_H
#define GPUCORE_CORE_FAULT_H

#include "numeric/portable.h"

typedef enum gpucore_fault {
    FAULT_OFFSETS,   /* offsets descend or leave x */
    FAULT_EDGES,     /* edges descend or hold a NaN */
    FAULT_INDEX,     /* an index lies outside the table */
    FAULT_OVERFLOW,  /* an integer result does not fit */
    FAULT_TOO_SHORT, /* out is too short for the selected elements */
    FAULT_KINDS
} gpucore_fault;

/* One word a kind, so that a GPU raises it in host memory with a plain store. */
typedef struct gpucore_faults {
    uint32_t raised[FAULT_KINDS];
} gpucore_faults;

/* Safe from many threads at once. */
NUMERIC void fault_raise(gpucore_faults *faults, gpucore_fault fault)
{
#ifdef __CUDA_ARCH__
    *(volatile uint32_t *)&faults->raised[fault] = 1;
#else
    __atomic_store_n(&faults->raised[fault], 1, __ATOMIC_RELAXED);
#endif
}

#endif
