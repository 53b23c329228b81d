/* The argument of the kernels that test the simulator itself. */
#ifndef GPUCORE_SIMULATOR_PROBE_H
#define GPUCORE_SIMULATOR_PROBE_H

#include <stdint.h>

enum { PROBE_THREADS = 256, PROBE_DIGESTS = 45 };

typedef enum probe_mistake {
    PROBE_NO_MISTAKE,
    PROBE_MISSING_BARRIER,
    PROBE_UNINITIALISED_SHARED,
    PROBE_DIVERGENT_BARRIER,
    PROBE_ABSENT_LANE,
    PROBE_MISALIGNED,
    PROBE_PAST_THE_END,
    PROBE_PAST_SHARED
} probe_mistake;

typedef struct probe_arguments {
    uint64_t *words;
    probe_mistake mistake;
} probe_arguments;

#endif
