/* Every kind of public call, in a form that the sweep can make on any inputs. */
#ifndef BENCH_SWEEP_CALLS_H
#define BENCH_SWEEP_CALLS_H

#include "harness.h"

typedef struct sweep_operands {
    gpucore_queue *queue;
    gpucore_view x, y;  /* of one type, shape and layout */
    gpucore_view bytes; /* likewise, but of u8; half of them are 0 */
    void *room;         /* for the results: 8 bytes an element of x, and a mebibyte more */
    void *table;        /* 256 elements of any type */
} sweep_operands;

/* Makes the call, and says how many bytes of results it writes. */
typedef gpucore_status sweep_function(const sweep_operands *operands, gpucore_op op, size_t *written);

enum sweep_input { SWEEP_X = 1, SWEEP_Y = 2, SWEEP_BYTES = 4 };

typedef struct sweep_call {
    const char *name;
    sweep_function *run;
    gpucore_op op;
    unsigned inputs; /* those of sweep_input that it reads */
} sweep_call;

enum { SWEEP_CALLS = 23 };
extern const sweep_call sweep_calls[];

#endif
