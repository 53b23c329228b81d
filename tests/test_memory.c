/* Pools, limits, pinning, and data in every kind of memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "queues.h"

enum { MIB = 1 << 20, PAGE = 1 << 16 };

static const gpucore_memory kinds[] = {GPUCORE_DEVICE, GPUCORE_PINNED, GPUCORE_WRITE_COMBINED};

static gpucore_queue *open_with_limit(size_t limit)
{
    gpucore_options options = test_options();
    options.device_memory_limit = limit;
    return open_queue(options);
}

/* ---- Pools ---- */

static void freed_blocks_are_reused_until_trimmed(gpucore_queue *unused)
{
    (void)unused;
    gpucore_queue *queue = open_queue(test_options());
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        void *block = gpucore_alloc(queue, kinds[k], 1000, MIB / 1000);
        assert_non_null(block);
        assert_int_equal((uintptr_t)block % 256, 0);
        assert_in_range(queue_info(queue).memory_in_use, MIB / 1000 * 1000, MIB + MIB / 8);
        assert_ok(gpucore_free(queue, block));
        assert_int_equal(queue_info(queue).memory_in_use, 0);
        assert_true(queue_info(queue).memory_cached >= MIB / 1000 * 1000);
        assert_ptr_equal(gpucore_alloc(queue, kinds[k], 999, MIB / 1000), block);
        assert_ok(gpucore_free(queue, block));
        assert_ok(gpucore_trim(queue));
        assert_int_equal(queue_info(queue).memory_cached, 0);
    }
    assert_ok(gpucore_close(queue));
}

static void many_blocks_are_told_apart(gpucore_queue *queue)
{
    enum { BLOCKS = 500 };
    static uint16_t *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        const uint16_t value = (uint16_t)i;
        blocks[i] = gpucore_alloc(queue, GPUCORE_DEVICE, i, sizeof value);
        assert_non_null(blocks[i]);
        assert_ok(gpucore_copy(queue, GPUCORE_VECTOR(blocks[i], i), GPUCORE_SCALAR(&value)));
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        uint16_t last = 0;
        if (i > 0)
            assert_ok(gpucore_copy(queue, GPUCORE_SCALAR(&last), GPUCORE_SCALAR(blocks[i] + i - 1)));
        assert_int_equal(last, i);
        assert_ok(gpucore_free(queue, blocks[i]));
    }
}

static void bad_requests_and_frees_are_errors(gpucore_queue *queue)
{
    assert_null(gpucore_alloc(NULL, GPUCORE_DEVICE, 1, 1));
    assert_null(gpucore_alloc(queue, (gpucore_memory)0, 1, 1));
    assert_non_null(strstr(gpucore_last_error(), "gpucore_alloc: kind"));
    assert_null(gpucore_alloc(queue, GPUCORE_DEVICE, SIZE_MAX / 2, 3));
    assert_non_null(strstr(gpucore_last_error(), "overflows"));
    assert_null(gpucore_alloc(queue, GPUCORE_PINNED, SIZE_MAX, 1));

    char *block = gpucore_alloc(queue, GPUCORE_DEVICE, 1000, 1);
    assert_refused(gpucore_free(queue, block + 1), "not a block");
    assert_refused(gpucore_free(queue, (void *)&block), "not a block");
    assert_refused(gpucore_free(NULL, block), "queue");
    assert_ok(gpucore_free(queue, block));
    assert_refused(gpucore_free(queue, block), "already free");
    assert_ok(gpucore_free(queue, NULL));
    assert_refused(gpucore_trim(NULL), "queue");
}

static void the_cache_stays_in_proportion(gpucore_queue *unused)
{
    (void)unused;
    gpucore_queue *queue = open_queue(test_options());
    for (size_t bytes = 8 * (size_t)MIB; bytes <= 64 * (size_t)MIB; bytes += 2 * (size_t)MIB) {
        assert_ok(gpucore_free(queue, gpucore_alloc(queue, GPUCORE_DEVICE, bytes, 1)));
        assert_in_range(queue_info(queue).memory_cached, bytes, 6 * bytes + 64 * (size_t)MIB);
    }
    assert_ok(gpucore_close(queue));
}

static void the_cache_yields_before_the_limit_refuses(gpucore_queue *unused)
{
    (void)unused;
    gpucore_queue *queue = open_with_limit(8 * (size_t)MIB);
    assert_ok(gpucore_free(queue, gpucore_alloc(queue, GPUCORE_DEVICE, 3, MIB)));
    assert_non_null(gpucore_alloc(queue, GPUCORE_DEVICE, 8, MIB));
    assert_null(gpucore_alloc(queue, GPUCORE_DEVICE, 1, 1));
    assert_non_null(strstr(gpucore_last_error(), "device_memory_limit"));

    test_step("staging needs no device memory");
    const gpucore_view x = test_random(GPUCORE_F32, 1, 200000, TEST_NORMAL);
    const gpucore_view out = test_output(GPUCORE_F32, 1, x.cols, TEST_AT(TEST_HOST));
    assert_ok(gpucore_copy(queue, out, x));
    assert_same(out, x);
    assert_ok(gpucore_close(queue));
}

static void the_cache_yields_before_the_device_refuses(gpucore_queue *queue)
{
    gpucore_device_info device;
    assert_ok(gpucore_device_query(queue_info(queue).device, &device));
    void *blocks[8] = {NULL};
    size_t count = 0;
    while (count < COUNT_OF(blocks) &&
           (blocks[count] = gpucore_alloc(queue, GPUCORE_DEVICE, device.memory / 5, 1)))
        count++;
    assert_in_range(count, 0, 5);
    assert_non_null(strstr(gpucore_last_error(), "out of memory"));
    for (size_t i = 0; i < count; i++)
        assert_ok(gpucore_free(queue, blocks[i]));
    void *larger = gpucore_alloc(queue, GPUCORE_DEVICE, device.memory / 6, count);
    assert_non_null(larger);
    assert_ok(gpucore_free(queue, larger));
    assert_ok(gpucore_trim(queue));
}

/* ---- Any memory ---- */

static void every_call_takes_every_pair_of_memories(gpucore_queue *queue)
{
    delay_queued_work();
    for (test_memory input = TEST_HOST; input < TEST_MEMORY_COUNT; input++) {
        sample_set set = sample_set_create(test_size(30001, 901), TEST_NORMAL, input);
        for (set.memory = TEST_HOST; set.memory < TEST_MEMORY_COUNT; set.memory++) {
            for (size_t i = 0; i < sample_count; i++) {
                test_step("%s, from memory %d to %d", samples[i].name, input, set.memory);
                sample_check(queue, &set, i);
            }
        }
    }
}

/* Copies `x` to `memory` and back, through the library. */
static void assert_round_trip(gpucore_queue *queue, void *memory, gpucore_view x)
{
    const gpucore_view there = gpucore_vector(x.type, memory, x.cols);
    const gpucore_view back = test_output(x.type, 1, x.cols, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_copy(queue, there, test_place(x, TEST_AT(TEST_DEVICE))));
    assert_ok(gpucore_copy(queue, back, there));
    assert_same(back, x);
}

static void *map_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

static void partly_pinned_ranges(gpucore_queue *queue)
{
    enum { PAGES = 3 };
    char *pages = map_pages((size_t)PAGES * PAGE);
    for (unsigned pinned = 0; pinned < 1U << PAGES; pinned++) {
        test_step("pinned pages %#x", pinned);
        for (size_t page = 0; page < PAGES; page++) {
            if (pinned >> page & 1)
                assert_ok(gpucore_pin(queue, pages + page * PAGE, PAGE));
        }
        assert_round_trip(queue, pages, test_random(GPUCORE_U64, 1, PAGES * PAGE / 8, TEST_UNIFORM));
        assert_round_trip(queue, pages + 8, test_random(GPUCORE_U64, 1, 100, TEST_UNIFORM));
        for (size_t page = 0; page < PAGES; page++) {
            if (pinned >> page & 1)
                assert_ok(gpucore_unpin(queue, pages + page * PAGE));
        }
    }
    munmap(pages, (size_t)PAGES * PAGE);
}

static void bad_pins_are_errors(gpucore_queue *queue)
{
    char *pages = map_pages(PAGE);
    assert_refused(gpucore_pin(queue, NULL, 1), "memory");
    assert_refused(gpucore_pin(queue, pages, 0), "bytes");
    assert_refused(gpucore_pin(queue, pages, SIZE_MAX), "bytes");
    assert_refused(gpucore_unpin(queue, pages), "gpucore_pin()");
    assert_ok(gpucore_pin(queue, pages, PAGE));
    assert_refused(gpucore_pin(queue, pages + 1, 1), "already pinned");
    assert_refused(gpucore_unpin(queue, pages + 1), "gpucore_pin()");
    assert_ok(gpucore_unpin(queue, pages));
    munmap(pages, PAGE);
}

static void a_read_only_file_mapping(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_U8, 1, 4 * (size_t)PAGE, TEST_UNIFORM);
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_true(fwrite(x.data, 1, x.cols, file) == x.cols && fflush(file) == 0);
    const uint8_t *mapped = mmap(NULL, x.cols, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    assert_true(mapped != MAP_FAILED);
    const gpucore_view out = test_output(GPUCORE_U8, 1, x.cols, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_copy(queue, out, GPUCORE_VECTOR(mapped, x.cols)));
    assert_same(out, x);

    /* Not every system can pin it, but the queue must survive the attempt. */
    const bool pinned = gpucore_pin(queue, mapped, x.cols) == GPUCORE_OK;
    const gpucore_view again = test_output(GPUCORE_U8, 1, x.cols, TEST_AT(TEST_HOST));
    assert_ok(gpucore_copy(queue, again, GPUCORE_VECTOR(mapped, x.cols)));
    assert_same(again, x);
    assert_status(gpucore_unpin(queue, mapped), pinned ? GPUCORE_OK : GPUCORE_ERROR_ARGUMENT);
    munmap((void *)mapped, x.cols);
    assert_int_equal(fclose(file), 0);
}

static void write_combined_memory(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_U32, 1, 50000, TEST_UNIFORM);
    void *block = gpucore_alloc(queue, GPUCORE_WRITE_COMBINED, x.cols, 4);
    assert_round_trip(queue, block, x);
    assert_ok(gpucore_free(queue, block));
}

#ifdef GPUCORE_HAVE_CUDA
static void the_callers_own_cuda_memory(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_U32, 1, 50000, TEST_UNIFORM);
    void *blocks[3] = {NULL};
    assert_int_equal(cudaMalloc(&blocks[0], 4 * x.cols), cudaSuccess);
    assert_int_equal(cudaMallocManaged(&blocks[1], 4 * x.cols, cudaMemAttachGlobal), cudaSuccess);
    assert_int_equal(cudaMallocHost(&blocks[2], 4 * x.cols), cudaSuccess);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_round_trip(queue, blocks[i], x);

    const gpucore_view too_long = gpucore_strided(GPUCORE_U8, blocks[0], 2, (size_t)1 << 44);
    const gpucore_view out = test_matrix(GPUCORE_U8, 1, 2);
    assert_refused(gpucore_copy(queue, out, too_long), "past the end");
    assert_null(gpucore_alloc(queue, GPUCORE_DEVICE, (size_t)1 << 50, 1));
    assert_int_equal(cudaGetLastError(), cudaSuccess);
    assert_true(cudaFree(blocks[0]) == cudaSuccess && cudaFree(blocks[1]) == cudaSuccess &&
                cudaFreeHost(blocks[2]) == cudaSuccess);
}
#endif

/* ---- More data than the device may hold ---- */

static void every_call_works_in_little_device_memory(gpucore_queue *unused)
{
    (void)unused;
    const size_t limit = test_size(16 * (size_t)MIB, MIB);
    gpucore_queue *queue = open_with_limit(limit);
    const sample_set set = sample_set_create(test_size(600001, 70001), TEST_NORMAL, TEST_HOST);
    delay_queued_work();
    for (size_t i = 0; i < sample_count; i++) {
        test_step("%s", samples[i].name);
        if (!samples[i].manages && !strstr(samples[i].name, "sort")) /* which needs all its data at once */
            sample_check(queue, &set, i);
    }
    assert_int_equal(queue_info(queue).cpu_bytes, 0);
    assert_true(queue_info(queue).bytes_copied > 2 * limit);
    assert_ok(gpucore_close(queue));
}

static void a_gibibyte_within_64_mebibytes(gpucore_queue *unused)
{
    (void)unused;
    const size_t count = (size_t)1 << 30;
    const uint8_t seven = 7;
    gpucore_queue *queue = open_with_limit(64 * (size_t)MIB);
    uint8_t *data = map_pages(count);
    uint64_t counts[256] = {0};
    assert_ok(gpucore_copy(queue, GPUCORE_VECTOR(data, count), GPUCORE_SCALAR(&seven)));
    data[count - 1] = 100;
    const gpucore_view x = GPUCORE_VECTOR(data, count);
    assert_ok(gpucore_add(queue, x, x, x));
    assert_ok(gpucore_histogram(queue, GPUCORE_VECTOR(counts, 256), x, gpucore_integer_bins(), NULL));
    assert_true(counts[14] == count - 1 && counts[200] == 1);
    assert_in_range(queue_info(queue).memory_cached, 1, 64 * (size_t)MIB);
    assert_ok(gpucore_close(queue));
    munmap(data, count);
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(freed_blocks_are_reused_until_trimmed, TEST_NO_WORK),
        TEST(many_blocks_are_told_apart),
        TEST_WITH(bad_requests_and_frees_are_errors, TEST_NO_WORK),
        TEST_WITH(the_cache_stays_in_proportion, TEST_NO_WORK),
        TEST_WITH(the_cache_yields_before_the_limit_refuses, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(the_cache_yields_before_the_device_refuses, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(every_call_takes_every_pair_of_memories, TEST_CUDA_ONLY),
        TEST(partly_pinned_ranges),
        TEST_WITH(bad_pins_are_errors, TEST_NO_WORK),
        TEST(a_read_only_file_mapping),
        TEST(write_combined_memory),
#ifdef GPUCORE_HAVE_CUDA
        TEST_WITH(the_callers_own_cuda_memory, TEST_CUDA_ONLY),
#endif
        TEST_WITH(every_call_works_in_little_device_memory, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_gibibyte_within_64_mebibytes, TEST_LARGE | TEST_CUDA_ONLY | TEST_REAL_GPU | TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
