/* How many CPUs the operating system grants this process. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cpu/threads.h"

enum { TEXT_BYTES = 1024 };

/* A missing file reads as empty. */
static void read_text(const char *folder, const char *name, char text[TEXT_BYTES])
{
    char path[2 * TEXT_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? 0 : read(file, text, TEXT_BYTES - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

static size_t within_quota(size_t cpus, long quota, long period)
{
    return quota > 0 && period > 0 ? min_size(cpus, divide_up((size_t)quota, (size_t)period)) : cpus;
}

static size_t within_version_1_quota(size_t cpus)
{
    char text[TEXT_BYTES];
    read_text("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", text);
    const long quota = strtol(text, NULL, 10);
    read_text("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", text);
    return within_quota(cpus, quota, strtol(text, NULL, 10));
}

/* The group and each of its ancestors may set a quota. */
static size_t within_version_2_quota(size_t cpus)
{
    static const char root[] = "/sys/fs/cgroup";
    char text[TEXT_BYTES];
    read_text("/proc/self", "cgroup", text);
    const char *line = strstr(text, "0::/");
    const char *group = line ? line + strlen("0::") : "";
    char folder[sizeof root + TEXT_BYTES];
    (void)snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        read_text(folder, "cpu.max", text);
        char *rest = NULL;
        const long quota = strtol(text, &rest, 10);
        cpus = within_quota(cpus, quota, strtol(rest, NULL, 10));
    }
    return cpus;
}

unsigned gpucore_usable_cpus(void)
{
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    const long count = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    const size_t cpus = count > 1 ? min_size((size_t)count, CPU_SETSIZE) : 1;
    return (unsigned)within_version_2_quota(within_version_1_quota(cpus));
}
