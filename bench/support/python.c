/* Peers written in Python, timed by peers.py in a process of its own. That script describes the protocol. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/parts.h"

static FILE *requests, *answers;
static pid_t script;

static void start_python(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        give_up("cannot connect to Python");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    char *arguments[] = {"sh", "-c", (char *)settings.python, NULL};
    int error = posix_spawnp(&script, "sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    signal(SIGPIPE, SIG_IGN);
    requests = fdopen(ends[0], "w");
    answers = fdopen(dup(ends[0]), "r");
    if (error || !requests || !answers)
        give_up("cannot start %s", settings.python);
}

void stop_python(void)
{
    if (!requests)
        return;
    fclose(requests);
    fclose(answers);
    waitpid(script, NULL, 0);
}

static void send_view(const char *name, gpucore_view view)
{
    if (!view.data)
        return;
    size_t tile = TILE_COUNT * bench_type_size(view.type);
    size_t sent = span_bytes(view) < tile ? span_bytes(view) : tile;
    fprintf(requests, "array %s %s %s %zu %zu %zu %zu %zu %zu\n", name,
            is_on_device(view) ? "device" : "host", bench_type_name(view.type), view.rows, view.cols,
            view.row_stride_bytes, view.col_stride_bytes, span_bytes(view), sent);
    fwrite(readable_bytes(view, sent), 1, sent, requests);
}

void bench_python(const char *name, const char *expression, const bench_call *call)
{
    if (!settings.python) {
        report_absent(name, "needs --python");
        return;
    }
    if (!requests)
        start_python();
    send_view("x", call->x);
    send_view("y", call->y);
    send_view("z", call->z);
    send_view("out", call->out);
    fprintf(requests, "time %s\n", expression);

    char answer[256];
    if (fflush(requests) != 0 || !fgets(answer, sizeof answer, answers))
        give_up("%s stopped answering", settings.python);
    answer[strcspn(answer, "\n")] = '\0';
    double seconds = strtod(answer, NULL);
    if (seconds > 0)
        report_peer(name, seconds, "not compared");
    else
        report_absent(name, answer);
}
