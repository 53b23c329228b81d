/* What the runner tells the code behind test_step and test_recall. */
#ifndef TESTS_SUPPORT_STEP_H
#define TESTS_SUPPORT_STEP_H

#include <stdint.h>

/* GPUCORE_TEST_SEED, or 0. */
uint64_t step_seed_of_run(void);
/* Starts an unnamed step, and forgets the answers of any other case. */
void step_begin_case(const char *name);
void step_forget_answers(void);

#endif
