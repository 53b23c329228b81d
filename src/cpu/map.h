/* Element-by-element work on the CPU: the backend's entry, and the kernels of each instruction set. */
#ifndef GPUCORE_CPU_MAP_H
#define GPUCORE_CPU_MAP_H

#include "core/jobs/map.h"
#include "cpu/isa.h"

gpucore_status gpucore_cpu_map(gpucore_lane *lane, const gpucore_map_job *job);

/* A run of adjacent output elements. */
typedef struct map_span {
    element_op op;
    gpucore_type out_type, in_type;
    bool streams; /* the output is too large to stay in the caches, and should go past them */
    size_t count;
    char *out;
    const char *in[ELEMENT_MAX_INPUTS];
    bool repeated[ELEMENT_MAX_INPUTS]; /* one element stands for all; else they are adjacent too */
} map_span;

typedef struct map_kernels {
    void (*run)(const map_span *span);
    /* Copies bits between views of one shape and type, and any strides. */
    void (*move)(const gpucore_view *out, const gpucore_view *x);
    /* Must follow spans that stream, before another thread reads their output. */
    void (*fence)(void);
} map_kernels;

ISA_DECLARE(map_kernels, gpucore_map_kernels);

#endif
