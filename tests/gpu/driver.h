// What the tests call of CUDA's driver, besides what Dunlin does.
#pragma once

#include "device/cuda_abi.h"

enum { CUDA_ATTACH_GLOBAL = 1 };

int cuCtxSetCurrent(void *context);
int cuCtxGetCurrent(void **context);
int cuDevicePrimaryCtxReset_v2(int device);
int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream);
int cuMemAllocManaged(uint64_t *address, size_t bytes, unsigned flags);
int cuMemFree_v2(uint64_t address);
int cuMemFreeHost(void *memory);
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes);
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes);

// Only the test driver has these. It counts what is asked of streams other than the default one.
struct driver_counts {
    long copies, bytes_between_devices, bytes_pinned, bytes_pageable;
    long copies_overlapped; // queued behind another that nobody had awaited yet
    long maps, unmaps;
};
struct driver_counts test_driver_counts(void);

// Where the processor can reach a device's bytes, as a network adapter would.
char *test_driver_backing(const void *address, size_t bytes);
