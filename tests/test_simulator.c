/* The simulator agrees with a GPU on correct kernels, and catches the mistakes that it claims to. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/probe.h"
#include "sim/simulator.h"
#include "support/child.h"
#include "support/harness.h"

enum { BLOCKS = 64, WORDS = BLOCKS * PROBE_THREADS };

extern const unsigned char gpucore_fatbin_probe[];

static void launch(const char *name, unsigned threads, probe_arguments arguments)
{
    static cudaLibrary_t library;
    cudaKernel_t kernel;
    if (!library)
        assert_int_equal(cudaLibraryLoadData(&library, gpucore_fatbin_probe, NULL, NULL, 0, NULL, NULL, 0),
                         0);
    assert_int_equal(cudaLibraryGetKernel(&kernel, library, name), 0);
    assert_int_equal(cudaLaunchKernel(kernel, (dim3){BLOCKS, 1, 1}, (dim3){threads, 1, 1},
                                      (void *[]){&arguments}, 0, NULL),
                     0);
}

/* The digests were recorded on an H100. */
static void intrinsics_match_hardware(gpucore_queue *queue)
{
    (void)queue;
    static const uint64_t digests[PROBE_DIGESTS] = {
        0xdc339ebb54237bf9, 0x914b5b4fa5be7329, 0x784e3edbbc5f45e0, 0xea7fd56464ad9ecc, 0x3f1cf1615ae3c858,
        0xcf36ebc87dfa0a87, 0x2099acb63de17ca7, 0xaad025ef34925993, 0x46016035c7851e95, 0xb1397aebc207142b,
        0x541ecf71bd32972b, 0x09b689a9ff10efb4, 0x0145b616e8bc6195, 0x1716ddaf0d88aa39, 0x86940b967f7e3de1,
        0x89e514d9a17cbfc9, 0x03a51153d4190210, 0x66172a4383c5d3aa, 0x2c34edf44b4a6778, 0x80fb8d2c8bfc9df3,
        0xb8db3efacc2c4322, 0x6ad92a6d49541452, 0x5efeb30b63ba0652, 0x06cf1b3c77530e56, 0xf57bdd98352fb25b,
        0xcc99b8350c0fd5c0, 0x6eef72f292e66f2f, 0x70134367a4273680, 0x01fbf0a70e12ad2e, 0x032eff017237e9f1,
        0xd7aaf8fda8413380, 0xd7ab4add79359310, 0xaeb531deb1b985b1, 0xcea0cc004f7a7ddc, 0x526cfc784354d45c,
        0xb0b2bca5580a514c, 0xf06d73923c5ffc4e, 0x6610360fd5f0f364, 0xaad95de1cc22115d, 0xecf51f8d8ebe87be,
        0xbc1b366cb0377ab6, 0x87c934da1b187108, 0x11cf7d902bb7c0da, 0x852194daea79a532, 0xe884673a06d3cb1c,
    };
    const gpucore_view out = test_place(test_matrix(GPUCORE_U64, 1, PROBE_DIGESTS), TEST_AT(TEST_DEVICE));
    launch("gpucore_probe_intrinsics", PROBE_THREADS, (probe_arguments){.words = out.data});
    assert_same(out, GPUCORE_VECTOR(digests, PROBE_DIGESTS));
}

static bool reverses(probe_mistake mistake)
{
    const size_t mark = test_mark();
    const gpucore_view x = test_random(GPUCORE_U64, 1, WORDS, TEST_UNIFORM);
    const gpucore_view out = test_place(x, TEST_AT(TEST_DEVICE));
    launch("gpucore_probe_reverse", PROBE_THREADS, (probe_arguments){out.data, mistake});
    const uint64_t *before = x.data, *after = test_fetch(out).data;
    bool right = true;
    for (size_t i = 0; i < WORDS; i++)
        right &= after[i] == before[i ^ (PROBE_THREADS - 1)];
    test_release_since(mark);
    return right;
}

static void threads_meet_at_a_barrier(gpucore_queue *queue)
{
    (void)queue;
    assert_true(reverses(PROBE_NO_MISTAKE));
}

static void races_give_wrong_results(gpucore_queue *queue)
{
    (void)queue;
    assert_false(reverses(PROBE_MISSING_BARRIER));
    assert_false(reverses(PROBE_UNINITIALISED_SHARED));
}

static void lazy_work_runs_when_waited_for(gpucore_queue *queue)
{
    (void)queue;
    unsigned char *byte = test_output(GPUCORE_U8, 1, 1, TEST_AT(TEST_PINNED)).data;
    simulator_settings()->lazy = true;
    assert_int_equal(cudaMemsetAsync(byte, 1, 1, NULL), cudaSuccess);
    simulator_reset();
    assert_int_equal(*byte, TEST_GUARD_BYTE);
    assert_int_equal(cudaStreamSynchronize(NULL), cudaSuccess);
    assert_int_equal(*byte, 1);
}

static const struct {
    const char *name, *report;
    probe_mistake mistake;
    unsigned threads;
} fatal_mistakes[] = {
    {"divergent barrier", "divergent __syncthreads", PROBE_DIVERGENT_BARRIER, PROBE_THREADS},
    {"absent lane", "deadlock", PROBE_ABSENT_LANE, PROBE_THREADS},
    {"misaligned", "misaligned", PROBE_MISALIGNED, PROBE_THREADS},
    {"past the end", "illegal access", PROBE_PAST_THE_END, PROBE_THREADS},
    {"past shared", "illegal access", PROBE_PAST_SHARED, PROBE_THREADS},
    {"large block", "cannot launch", PROBE_NO_MISTAKE, 2 * PROBE_THREADS},
    {"host memory", "neither device nor pinned", PROBE_NO_MISTAKE, PROBE_THREADS},
};

static int make_mistake(const char *name)
{
    static uint64_t host[WORDS];
    void *words = host;
    if (strcmp(name, "host memory") != 0)
        cudaMalloc(&words, sizeof host);
    for (size_t i = 0; i < COUNT_OF(fatal_mistakes); i++)
        if (strcmp(name, fatal_mistakes[i].name) == 0)
            launch("gpucore_probe_reverse", fatal_mistakes[i].threads,
                   (probe_arguments){words, fatal_mistakes[i].mistake});
    if (strcmp(name, "host access") == 0)
        *(volatile char *)words = 1;
    return cudaDeviceSynchronize() != cudaSuccess;
}

static void fatal_mistakes_are_reported(gpucore_queue *queue)
{
    (void)queue;
    for (size_t i = 0; i < COUNT_OF(fatal_mistakes); i++) {
        test_step("%s", fatal_mistakes[i].name);
        const test_ending ending = test_run_child("mistake", fatal_mistakes[i].name);
        if (ending.status == 0 || !strstr(ending.output, fatal_mistakes[i].report) ||
            !strstr(ending.output, "gpucore_probe_reverse"))
            test_fail("status %d, with the report: %s", ending.status, ending.output);
    }
    assert_int_not_equal(test_run_child("mistake", "host access").status, 0);
    assert_int_equal(test_run_child("mistake", "none").status, 0);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return make_mistake(argv[2]);
    static const test_case cases[] = {
        TEST_WITH(intrinsics_match_hardware, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(threads_meet_at_a_barrier, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(races_give_wrong_results, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(lazy_work_runs_when_waited_for, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(fatal_mistakes_are_reported, TEST_SIMULATOR | TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
