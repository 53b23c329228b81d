/* A caller's own kernel, slow enough that work which failed to wait for it would read too early. */
extern "C" __global__ void count_up_late(int *values, int count)
{
    for (int pause = 0; pause < 100; pause++)
        __nanosleep(100000);
    for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
        values[i] += i;
}
