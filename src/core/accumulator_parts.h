/* The parts of an accumulator's state: one on each processor that has worked for it. */
#ifndef GPUCORE_CORE_ACCUMULATOR_PARTS_H
#define GPUCORE_CORE_ACCUMULATOR_PARTS_H

#include "core/accumulator.h"
#include "core/queue.h"

enum { CPU_PART = MACHINE_MAX_GPUS, PARTS };

/* GB/s of state that one core merges or rounds. */
static const float STATE_SPEED = 4;

static inline size_t state_size(const gpucore_accumulator *accumulator)
{
    return recipe_words(&accumulator->recipe) * sizeof(int64_t);
}

static inline gpucore_operand words_operand(const void *words, size_t count, gpucore_access access)
{
    return (gpucore_operand){.view = view_dense(GPUCORE_I64, words, 1, count), .access = access};
}

/* An operand that draws a call to the GPU of a part; zeroed for no part. */
static inline gpucore_operand anchor_at(const gpucore_block *part)
{
    return part ? words_operand(part->memory, 1, ACCESS_UPDATE) : (gpucore_operand){0};
}

/* A stream with one GPU keeps the whole state there, so that merges and results need not wait either. */
static inline gpucore_operand stream_anchor(const gpucore_accumulator *accumulator)
{
    const gpucore_queue *queue = accumulator->queue;
    return anchor_at(queue->is_stream && queue->machine->gpu_count == 1 ? accumulator->parts[0] : NULL);
}

/* Copies words from the host to memory of the call's lane. */
gpucore_status gpucore_part_copy_in(gpucore_call *call, void *memory, const void *host, size_t words);

/* The part in reach of the call's lane, which is made if need be. */
gpucore_status gpucore_part_for(gpucore_accumulator *accumulator, gpucore_call *call, gpucore_block **found);

/* Makes a stream's first part ahead of its use, which may then be captured. */
gpucore_status gpucore_parts_prepare(gpucore_accumulator *accumulator);

void gpucore_parts_release(gpucore_accumulator *accumulator);

/* Fixes the number of columns if it is open. */
gpucore_status gpucore_parts_fix_groups(gpucore_accumulator *accumulator, size_t groups);

/* A refused call leaves open the number of columns that it found open. */
gpucore_status gpucore_parts_settle_groups(gpucore_accumulator *accumulator, bool was_open,
                                           gpucore_status status);

#endif
