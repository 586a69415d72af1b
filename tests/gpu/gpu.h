// Memory of every kind for the GPU tests, from whichever libcuda.so.1 is found: NVIDIA's, or the test driver.
// It is loaded at the first allocation, long after MPI_Init, as Python and CUDA's runtime load it.
#pragma once

#include "check.h"
#include "driver.h"

#include <dlfcn.h>
#include <stdbool.h>

static void *driver, *gpu_context;
static int gpu_device;

#define DRIVER(function) ((__typeof__(function) *)dlsym(driver, #function))
#define CUDA(function, ...) expect_equal(__LINE__, #function, DRIVER(function)(__VA_ARGS__), CUDA_OK)

static inline void gpu_take_context(void)
{
    CUDA(cuDevicePrimaryCtxRetain, &gpu_context, gpu_device);
    CUDA(cuCtxSetCurrent, gpu_context);
}

static inline void gpu_start(void)
{
    int count = 0;
    if (driver)
        return;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        fail_test(__LINE__, "%s", dlerror());
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &count);
    CUDA(cuDeviceGet, &gpu_device, rank % count);
    gpu_take_context();
}

enum memory { HOST, DEVICE, MANAGED, PINNED, POOLED, MEMORIES };

// Integers in some memory, and what the test believes them to be.
struct array {
    enum memory memory;
    size_t count;
    int *at, *expected;
};

// Gives the memory the expected values. Like many programs, it does not wait until they have arrived.
static inline void array_store(const struct array *array)
{
    if (array->memory == DEVICE || array->memory == POOLED)
        CUDA(cuMemcpyHtoD_v2, (uintptr_t)array->at, array->expected, array->count * sizeof(int));
    else
        memcpy(array->at, array->expected, array->count * sizeof(int));
}

static inline int value_at(int seed, size_t index)
{
    return seed * 100003 + (int)index;
}

static inline struct array array_new(enum memory memory, size_t count, int seed)
{
    size_t bytes = count * sizeof(int);
    struct array array = {memory, count, NULL, malloc(bytes)};
    uint64_t address = 0;
    void *pointer = NULL;
    gpu_start();
    switch (memory) {
    case DEVICE: CUDA(cuMemAlloc_v2, &address, bytes); break;
    case MANAGED: CUDA(cuMemAllocManaged, &address, bytes, CUDA_ATTACH_GLOBAL); break;
    case POOLED: CUDA(cuMemAllocAsync, &address, bytes, NULL); break;
    case PINNED: CUDA(cuMemHostAlloc, &pointer, bytes, 0); break;
    default: pointer = malloc(bytes);
    }
    array.at = pointer ? pointer : (void *)(uintptr_t)address;
    EXPECT(array.at && array.expected);
    for (size_t i = 0; i < count; i++)
        array.expected[i] = value_at(seed, i);
    array_store(&array);
    return array;
}

static inline void expect_array(int line, const struct array *array)
{
    int *found = malloc(array->count * sizeof(int));
    if (array->memory == DEVICE || array->memory == POOLED)
        CUDA(cuMemcpyDtoH_v2, found, (uintptr_t)array->at, array->count * sizeof(int));
    else
        memcpy(found, array->at, array->count * sizeof(int));
    for (size_t i = 0; i < array->count; i++)
        if (found[i] != array->expected[i])
            fail_test(line, "integer %zu of %zu in memory of kind %d is %d, and should be %d", i,
                      array->count, array->memory, found[i], array->expected[i]);
    free(found);
}

// Checks the whole array, and frees it.
#define ARRAY_END(array) array_end(__LINE__, array)
static inline void array_end(int line, struct array *array)
{
    expect_array(line, array);
    if (array->memory == HOST)
        free(array->at);
    else if (array->memory == PINNED)
        CUDA(cuMemFreeHost, array->at);
    else
        CUDA(cuMemFree_v2, (uintptr_t)array->at);
    free(array->expected);
}

// Expects `count` integers from `first` on to be the first of an array with that seed.
static inline void array_expect(struct array *array, size_t first, size_t count, int seed)
{
    for (size_t i = 0; i < count; i++)
        array->expected[first + i] = value_at(seed, i);
}

// An integer, followed by a gap of `stride` - 1.
static inline MPI_Datatype spaced_int(int stride)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}
