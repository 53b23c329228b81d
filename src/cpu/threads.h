/* A pool of threads that start when first needed, spin briefly after a run and then sleep. */
#ifndef GPUCORE_CPU_THREADS_H
#define GPUCORE_CPU_THREADS_H

#include "cpu/lane.h"

typedef struct gpucore_threads gpucore_threads;

/* The CPUs that this process may use, by its affinity and its control group's quota. */
unsigned gpucore_usable_cpus(void);

/* `helpers` is the most threads that it starts. NULL means GPUCORE_ERROR_NO_MEMORY. */
gpucore_threads *gpucore_threads_open(const gpucore_allocator *allocator, unsigned helpers);
void gpucore_threads_close(gpucore_threads *threads, const gpucore_allocator *allocator);

/* As gpucore_cpu_run(), with the caller as worker 0. Returns false, having run nothing, if it is busy. */
bool gpucore_threads_run(gpucore_threads *threads, unsigned workers, size_t tasks, gpucore_cpu_task *task,
                         void *context);

#endif
