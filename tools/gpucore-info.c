/* Prints the devices, the CPU's instruction set, and which backend gpucore_open() would choose and why. */
#include <gpucore.h>
#include <stdio.h>
#include <string.h>

static const char usage[] = "Usage: gpucore-info [--help | --version]\n"
                            "Print the GPUs, the CPU, and the backend that libgpucore would choose and why.\n"
                            "GPUCORE_BACKEND, GPUCORE_THREADS and GPUCORE_CPU apply as in any program.\n";

static bool complain(void)
{
    (void)fprintf(stderr, "gpucore-info: %s\n", gpucore_last_error());
    return false;
}

static bool print_device(int device)
{
    gpucore_device_info info;
    if (gpucore_device_query(device, &info) != GPUCORE_OK)
        return complain();
    printf("\nDevice %d: %s\n", device, info.name);
    printf("  compute capability  %d.%d\n", info.compute_capability / 10, info.compute_capability % 10);
    printf("  memory              %zu MiB at %.0f GB/s%s\n", info.memory >> 20, info.bandwidth / 1e9,
           info.integrated ? ", shared with the host" : "");
    printf("  L2 cache            %zu KiB\n", info.cache_bytes >> 10);
    printf("  multiprocessors     %d\n", info.multiprocessors);
    printf("  largest block       %d threads, %zu KiB of shared memory\n", info.max_threads_per_block,
           info.shared_memory_per_block >> 10);
    printf("  copy engines        %d\n", info.copy_engines);
    printf("  maps host memory    %s\n", info.maps_host_memory ? "yes" : "no");
    printf("  UUID                GPU");
    for (size_t i = 0; i < sizeof info.uuid; i++)
        printf("%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", info.uuid[i]);
    printf("\n");
    return true;
}

static bool print_choice(void)
{
    gpucore_queue *queue = NULL;
    gpucore_queue_info info;
    if (gpucore_open(&queue, NULL) != GPUCORE_OK || gpucore_query(queue, &info) != GPUCORE_OK)
        return complain();
    printf("Backend: %s, because %s\n", info.backend == GPUCORE_CUDA ? "CUDA" : "CPU", info.reason);
    printf("CPU: %s, %u thread%s\n", info.instruction_set, info.threads, info.threads == 1 ? "" : "s");
    return gpucore_close(queue) == GPUCORE_OK || complain();
}

int main(int argc, char **argv)
{
    const bool help = argc == 2 && strcmp(argv[1], "--help") == 0;
    const bool version = argc == 2 && strcmp(argv[1], "--version") == 0;
    if (argc > 1 && !version) {
        (void)fputs(usage, help ? stdout : stderr);
        return help ? 0 : 2;
    }
    printf("libgpucore %s\n", gpucore_version());
    if (version)
        return 0;

    bool good = print_choice();
    const int devices = gpucore_device_count();
    printf("GPUs: %d\n", devices);
    for (int device = 0; device < devices; device++)
        good &= print_device(device);
    return good && fflush(stdout) == 0 ? 0 : 1;
}
