// What the tests call of CUDA's driver, besides what Dunlin does.
#pragma once

#include "device/cuda_abi.h"

enum { CUDA_ATTACH_GLOBAL = 1, CUDA_RESIDENT = 1, CUDA_SMALLEST_GRANULE = 0 };

// CUmemPoolProps. CUmemAllocationProp starts alike, and is shorter.
struct cuda_properties {
    int type, share_types, location_type, device;
    uint64_t zeros[9];
};

int cuCtxSetCurrent(void *context);
int cuCtxGetCurrent(void **context);
int cuDevicePrimaryCtxReset_v2(int device);
int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream);
int cuMemAllocManaged(uint64_t *address, size_t bytes, unsigned flags);
int cuMemPoolCreate(void **pool, const struct cuda_properties *properties);
int cuMemAllocFromPoolAsync(uint64_t *address, size_t bytes, void *pool, void *stream);
int cuMemGetAllocationGranularity(size_t *bytes, const struct cuda_properties *properties, int option);
int cuMemCreate(uint64_t *physical, size_t bytes, const struct cuda_properties *properties, uint64_t flags);
int cuMemFree_v2(uint64_t address);
int cuMemFreeHost(void *memory);
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes);

// Only the test driver has these. It counts what is asked of streams other than the default one.
struct driver_counts {
    long copies, bytes_between_devices, bytes_pinned, bytes_pageable;
    long copies_overlapped; // queued behind another that nobody had awaited yet
    long maps, unmaps;      // of other processes' memory
    long exports;           // of files
    long most_files;        // of those, open at one time
    long refusals;          // by test_driver_refuse
    long stale_queries;     // about freed pool memory, which the manual leaves undefined
    long objects;           // live reservations, mappings and physical allocations
};
struct driver_counts test_driver_counts(void);

// Makes that function fail from now on, or none for NULL.
void test_driver_refuse(const char *function);

// Where the processor can reach a device's bytes, as a network adapter would.
char *test_driver_backing(const void *address, size_t bytes);
