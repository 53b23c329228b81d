/* Shorthand for the tests of queues, memory, streams and placement. */
#ifndef TESTS_QUEUES_H
#define TESTS_QUEUES_H

#include "sim/simulator.h"
#include "support/samples.h"

static inline gpucore_queue_info queue_info(gpucore_queue *queue)
{
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    return info;
}

static inline gpucore_queue *open_queue(gpucore_options options)
{
    gpucore_queue *queue = NULL;
    assert_ok(gpucore_open(&queue, &options));
    return queue;
}

static inline gpucore_queue *open_stream(gpucore_queue *parent)
{
    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(parent, &stream, GPUCORE_NEW_STREAM));
    return stream;
}

/* On the simulator, holds queued work back until it is waited for, which exposes any missing order. */
static inline void delay_queued_work(void)
{
    if (test_on_simulator())
        simulator_settings()->lazy = true;
}

#endif
