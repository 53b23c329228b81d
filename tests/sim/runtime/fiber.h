/* Switching between stacks, without a system call. A suspended fiber is its stack pointer. */
#ifndef GPUCORE_SIMULATOR_FIBER_H
#define GPUCORE_SIMULATOR_FIBER_H

/* Suspends the caller into *from and resumes `to`. */
void simulator_switch(void **from, void *to);
/* A fiber that will run `entry`, which must not return, below `stack_top` (16-byte aligned). */
void *simulator_new_fiber(void *stack_top, void (*entry)(void));

#endif
