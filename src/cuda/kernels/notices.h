/* The memory through which the blocks of a launch look back; see prefix.cuh. */
#ifndef GPUCORE_CUDA_KERNELS_NOTICES_H
#define GPUCORE_CUDA_KERNELS_NOTICES_H

typedef struct notice_board {
    void *notices;      /* all zero before the launch; NULL if no block looks back */
    unsigned *arrivals; /* if not NULL, the last block to leave clears `bytes` of notices again */
    unsigned bytes;
} notice_board;

#endif
