/*
 * Describes one field of an array of structs, in place and in one pass. The pressures lie far from zero and
 * close together, where the textbook formula in floats loses every digit of the deviation.
 */
#include <gpucore.h>
#include <stdio.h>
#include <stdlib.h>

enum { READINGS = 1000000 };

typedef struct reading {
    int64_t time;
    float pressure; /* in pascals */
    uint8_t sensor;
} reading;

static reading readings[READINGS];

int main(void)
{
    /* Each five readings have a mean of 101325 and a standard deviation of 2. */
    static const float steps[] = {-1, 3, 0, -3, 1};
    for (int i = 0; i < READINGS; i++)
        readings[i] = (reading){i, 101325 + steps[i % 5], (uint8_t)(i % 7)};

    float lowest = 0, highest = 0, mean = 0, deviation = 0;
    int64_t peak = 0;
    const gpucore_request requests[] = {{GPUCORE_MIN, GPUCORE_SCALAR(&lowest)},
                                        {GPUCORE_MAX, GPUCORE_SCALAR(&highest)},
                                        {GPUCORE_ARGMAX, GPUCORE_SCALAR(&peak)},
                                        {GPUCORE_MEAN, GPUCORE_SCALAR(&mean)},
                                        {GPUCORE_STDDEV, GPUCORE_SCALAR(&deviation)}};
    gpucore_queue *queue = NULL;
    if (gpucore_open(&queue, NULL) != GPUCORE_OK ||
        gpucore_reduce_many(queue, requests, sizeof requests / sizeof *requests,
                            GPUCORE_FIELD(readings, pressure, READINGS), NULL) != GPUCORE_OK ||
        gpucore_close(queue) != GPUCORE_OK) {
        fprintf(stderr, "%s\n", gpucore_last_error());
        return EXIT_FAILURE;
    }
    printf("pressure from %.0f to %.0f, first highest at time %lld\n", (double)lowest, (double)highest,
           (long long)readings[peak].time);
    printf("libgpucore:  mean %.1f, variance %.1f\n", (double)mean, (double)(deviation * deviation));

    float sum = 0, squares = 0;
    for (int i = 0; i < READINGS; i++) {
        sum += readings[i].pressure;
        squares += readings[i].pressure * readings[i].pressure;
    }
    const float loop_mean = sum / READINGS;
    printf("float loop:  mean %.1f, variance %.1f\n", (double)loop_mean,
           (double)(squares / READINGS - loop_mean * loop_mean));

    const bool right = lowest == 101322 && highest == 101328 && peak == 1 && mean == 101325 && deviation == 2;
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
