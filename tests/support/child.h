/* Scenarios that end their process, each run in a fresh copy of the test program. */
#ifndef TESTS_SUPPORT_CHILD_H
#define TESTS_SUPPORT_CHILD_H

typedef struct test_ending {
    int status; /* as from waitpid */
    char output[4096];
} test_ending;

/* Runs this program with two arguments, and collects what it prints. It is killed if it hangs. Skips the
 * case where a program cannot start itself, as under an emulator. */
test_ending test_run_child(const char *scenario, const char *detail);

#endif
