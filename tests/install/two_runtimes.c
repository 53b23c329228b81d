/* A user's program with a CUDA runtime of another major version. That runtime is `private` to a shared
 * library, or else it has taken the place of libgpucore's at the link. */
#include <gpucore.h>
#include <stdio.h>
#include <string.h>

#include "own_runtime.h"

int main(int argc, char **argv)
{
    const bool is_private = argc > 1 && strcmp(argv[1], "private") == 0;
    float values[] = {1e30F, 1, -1e30F};
    float *const on_device = own_upload(values, 3);
    const bool expects_gpu = on_device && is_private;
    float total = 0;
    gpucore_queue *queue = NULL;
    gpucore_queue_info info;
    if (gpucore_open(&queue, NULL) || gpucore_query(queue, &info) ||
        gpucore_sum(queue, GPUCORE_SCALAR(&total), GPUCORE_VECTOR(expects_gpu ? on_device : values, 3))) {
        (void)fprintf(stderr, "%s\n", gpucore_last_error());
        return 1;
    }
    printf("the sum is %g; %s\n", (double)total, info.reason);
    const bool is_explained = !on_device || is_private || strstr(info.reason, "links the runtime of CUDA");
    const bool is_right = total == 1 && (info.backend == GPUCORE_CUDA) == expects_gpu && is_explained;
    return gpucore_close(queue) == GPUCORE_OK && is_right ? 0 : 1;
}
