/* A user's program, in both C11 and C++17. */
#include <gpucore.h>
#include <stdio.h>

int main(void)
{
    const float values[] = {1e30F, 1, -1e30F};
    float total = 0;
    gpucore_queue *queue = NULL;
    if (gpucore_open(&queue, NULL) || gpucore_sum(queue, GPUCORE_SCALAR(&total), GPUCORE_VECTOR(values, 3)) ||
        gpucore_close(queue)) {
        fprintf(stderr, "%s\n", gpucore_last_error());
        return 1;
    }
    printf("libgpucore %s: the sum is %g\n", gpucore_version(), total);
    return total == 1 ? 0 : 1;
}
