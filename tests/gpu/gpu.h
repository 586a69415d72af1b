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

// POOLED is the default pool. The last two are made with the handle type of a file descriptor.
enum memory { HOST, DEVICE, MANAGED, PINNED, POOLED, SHARED_POOL, VIRTUAL, MEMORIES };

static inline struct cuda_properties gpu_properties(int share_types)
{
    return (struct cuda_properties){CUDA_RESIDENT, share_types, CUDA_ON_DEVICE, gpu_device, {0}};
}

static void *gpu_pool; // for SHARED_POOL

static inline uint64_t pool_allocate(size_t bytes)
{
    struct cuda_properties properties = gpu_properties(CUDA_SHARE_BY_FILE);
    uint64_t address = 0;
    if (!gpu_pool)
        CUDA(cuMemPoolCreate, &gpu_pool, &properties);
    CUDA(cuMemAllocFromPoolAsync, &address, bytes, gpu_pool, NULL);
    return address;
}

static inline size_t granule_bytes(void)
{
    gpu_start();
    struct cuda_properties properties = gpu_properties(CUDA_SHARE_BY_FILE);
    size_t bytes = 0;
    CUDA(cuMemGetAllocationGranularity, &bytes, &properties, CUDA_SMALLEST_GRANULE);
    return bytes;
}

// Maps a new physical allocation.
static inline void granule_map(uint64_t address, int share_types)
{
    struct cuda_properties properties = gpu_properties(share_types);
    struct cuda_access access = {CUDA_ON_DEVICE, gpu_device, CUDA_READ_WRITE};
    uint64_t physical = 0;
    CUDA(cuMemCreate, &physical, granule_bytes(), &properties, 0);
    CUDA(cuMemMap, address, granule_bytes(), 0, physical, 0);
    CUDA(cuMemSetAccess, address, granule_bytes(), &access, 1);
    CUDA(cuMemRelease, physical);
}

static inline size_t in_whole_granules(size_t bytes)
{
    return (bytes + granule_bytes() - 1) / granule_bytes() * granule_bytes();
}

// One range with a physical allocation for each granule, like PyTorch's expandable segments.
static inline uint64_t virtual_allocate(size_t bytes)
{
    uint64_t start = 0;
    CUDA(cuMemAddressReserve, &start, in_whole_granules(bytes), 0, 0, 0);
    for (size_t done = 0; done < bytes; done += granule_bytes())
        granule_map(start + done, CUDA_SHARE_BY_FILE);
    return start;
}

static inline void virtual_free(uint64_t start, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += granule_bytes())
        CUDA(cuMemUnmap, start + done, granule_bytes());
    CUDA(cuMemAddressFree, start, in_whole_granules(bytes));
}

// Integers in some memory, and what the test believes them to be.
struct array {
    enum memory memory;
    size_t count;
    int *at, *expected;
};

// Gives the memory the expected values. Like many programs, it does not wait until they have arrived.
static inline void array_store(const struct array *array)
{
    if (array->memory == DEVICE || array->memory >= POOLED)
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
    case SHARED_POOL: address = pool_allocate(bytes); break;
    case VIRTUAL: address = virtual_allocate(bytes); break;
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
    if (array->memory == DEVICE || array->memory >= POOLED)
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
    else if (array->memory == VIRTUAL)
        virtual_free((uintptr_t)array->at, array->count * sizeof(int));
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
