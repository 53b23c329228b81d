#include "support/child.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/harness.h"

enum { PATIENCE_SECONDS = 60, EXIT_CANNOT_START = 126 };

test_ending test_run_child(const char *scenario, const char *detail)
{
    FILE *log = tmpfile();
    assert_non_null(log);
    const pid_t child = fork();
    if (child == 0) {
        dup2(fileno(log), STDOUT_FILENO);
        dup2(fileno(log), STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(PATIENCE_SECONDS);
        execl("/proc/self/exe", program_invocation_name, scenario, detail, (char *)NULL);
        _exit(EXIT_CANNOT_START);
    }
    test_ending ending = {0};
    assert_int_equal(waitpid(child, &ending.status, 0), child);
    assert_true(pread(fileno(log), ending.output, sizeof ending.output - 1, 0) >= 0);
    fclose(log);
    if (WIFEXITED(ending.status) && WEXITSTATUS(ending.status) == EXIT_CANNOT_START)
        skip();
    return ending;
}
