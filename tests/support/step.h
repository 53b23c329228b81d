/* What the runner tells the code behind test_step and test_recall. */
#ifndef TESTS_SUPPORT_STEP_H
#define TESTS_SUPPORT_STEP_H

/* Starts an unnamed step, and forgets the answers of any other case. */
void step_begin_case(const char *name);
void step_forget_answers(void);

#endif
