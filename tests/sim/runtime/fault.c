/* Reports of what a GPU would not have accepted. */
#include "internal.h"

#include <execinfo.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FRAMES = 16, SIGNAL_COUNT = 5 };

static const int crash_signals[SIGNAL_COUNT] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
static struct sigaction previous_actions[SIGNAL_COUNT];
static _Thread_local const simulator_kernel *running;

extern const char program_begin[] __asm__("__executable_start"), program_end[] __asm__("etext");

/* Has addr2line print the source lines of the stack. `crash` is the address of a signal's instruction. */
static void print_stack(const void *crash)
{
    void *frames[MAX_FRAMES];
    char program[32];
    char offsets[MAX_FRAMES][24];
    char *command[MAX_FRAMES + 4] = {"addr2line", "-Cfipse", program};
    int words = 3;
    (void)snprintf(program, sizeof program, "/proc/%d/exe", (int)getpid());
    const int depth = backtrace(frames, MAX_FRAMES);
    for (int i = 1; i < depth; i++) {
        const uintptr_t address = (uintptr_t)frames[i] - (frames[i] != crash);
        if (address < (uintptr_t)program_begin || address >= (uintptr_t)program_end)
            continue;
        (void)snprintf(offsets[i], sizeof offsets[i], "%zx", (size_t)(address - (uintptr_t)program_begin));
        command[words++] = offsets[i];
    }
    const pid_t child = words > 3 ? fork() : -1;
    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(command[0], command);
        _exit(EXIT_FAILURE);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

static _Noreturn void finish_report(const void *crash)
{
    const simulator_position *here = &simulator_here;
    if (running != NULL)
        (void)fprintf(stderr, "\n  in %s, thread (%u, %u, %u) of block (%u, %u, %u)", running->name,
                      here->thread.x, here->thread.y, here->thread.z, here->block.x, here->block.y,
                      here->block.z);
    (void)fputc('\n', stderr);
    print_stack(crash);
    abort();
}

void simulator_fault(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("simulator: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    finish_report(NULL);
}

static void report_crash(int signal, siginfo_t *info, void *context)
{
    (void)context;
    if (signal == SIGILL || signal == SIGTRAP)
        (void)fputs("simulator: a misaligned access, or a shift by the operand's width or more", stderr);
    else if (signal == SIGFPE)
        (void)fputs("simulator: an integer division by zero", stderr);
    else
        (void)fprintf(stderr, "simulator: an illegal access at %p", info->si_addr);
    finish_report(info->si_addr);
}

void simulator_watch_kernel(const simulator_kernel *kernel)
{
    const struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO};
    running = kernel;
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(crash_signals[i], &action, &previous_actions[i]);
}

void simulator_stop_watching(void)
{
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(crash_signals[i], &previous_actions[i], NULL);
    running = NULL;
}
