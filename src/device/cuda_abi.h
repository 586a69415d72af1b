// The part of CUDA's driver interface that Dunlin calls, as in CUDA 11.1 and later, so that building needs no
// toolkit. Functions have the names that the library exports. Contexts, streams, events and pools are
// pointers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CUDA_LIBRARY "libcuda.so.1"

enum { CUDA_OK = 0, CUDA_INVALID_VALUE = 1 };
enum { CUDA_HOST_MEMORY = 1, CUDA_DEVICE_MEMORY = 2, CUDA_ANY_MEMORY = 4 };
enum { CUDA_STREAM_BEHIND_DEFAULT = 0, CUDA_EVENT_UNTIMED = 2, CUDA_PINNED_FOR_ALL = 1, CUDA_MAP_PEERS = 1 };
enum { CUDA_SHARE_BY_FILE = 1, CUDA_ON_DEVICE = 1, CUDA_READ_WRITE = 3 };

enum cuda_attribute {
    CUDA_CONTEXT = 1,         // void *
    CUDA_MEMORY_TYPE = 2,     // unsigned
    CUDA_BUFFER_ID = 7,       // uint64_t
    CUDA_IS_MANAGED = 8,      // unsigned, zeroed first
    CUDA_DEVICE = 9,          // int
    CUDA_HAS_IPC_HANDLE = 10, // unsigned, zeroed first
    CUDA_RANGE_START = 11,    // uint64_t; of the reserved range, in virtual memory
    CUDA_SHARE_TYPES = 14,    // uint64_t, zeroed first
    // The driver of CUDA 11.1 refuses these.
    CUDA_POOL = 17,    // void *
    CUDA_BLOCK_ID = 20 // uint64_t; of the physical allocation
};

struct cuda_access {
    int location_type, device, flags;
};

struct cuda_copy_2d {
    struct cuda_plane {
        size_t x, y;
        unsigned memory_type;
        void *host;
        uint64_t address;
        void *array;
        size_t pitch;
    } from, to;
    size_t width, rows;
};

// CUipcMemHandle.
struct cuda_share_handle {
    char bytes[64];
};

int cuInit(unsigned flags);
int cuGetErrorName(int result, const char **name);
int cuDriverGetVersion(int *version);
int cuDeviceGetCount(int *count);
int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetName(char *name, int room, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuPointerGetAttributes(unsigned count, enum cuda_attribute *attributes, void **values, uint64_t address);
int cuMemAlloc_v2(uint64_t *address, size_t bytes);
int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags);
int cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, void *stream);
int cuMemcpy2DAsync_v2(const struct cuda_copy_2d *copy, void *stream);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamQuery(void *stream);
int cuStreamSynchronize(void *stream);
int cuEventCreate(void **event, unsigned flags);
int cuEventRecord(void *event, void *stream);
int cuEventSynchronize(void *event);
int cuPointerGetAttribute(void *value, enum cuda_attribute attribute, uint64_t address);
int cuIpcGetMemHandle(struct cuda_share_handle *handle, uint64_t start);
int cuIpcOpenMemHandle_v2(uint64_t *start, struct cuda_share_handle handle, unsigned flags);
int cuIpcCloseMemHandle(uint64_t start);

int cuCtxGetDevice(int *device);
int cuMemGetAddressRange_v2(uint64_t *start, size_t *bytes, uint64_t address);
int cuMemRetainAllocationHandle(uint64_t *physical, void *address);
int cuMemRelease(uint64_t physical);
int cuMemExportToShareableHandle(void *file, uint64_t physical, int type, uint64_t flags);
int cuMemImportFromShareableHandle(uint64_t *physical, void *file_by_value, int type);
int cuMemAddressReserve(uint64_t *start, size_t bytes, size_t alignment, uint64_t hint, uint64_t flags);
int cuMemAddressFree(uint64_t start, size_t bytes);
int cuMemMap(uint64_t start, size_t bytes, size_t offset, uint64_t physical, uint64_t flags);
int cuMemUnmap(uint64_t start, size_t bytes);
int cuMemSetAccess(uint64_t start, size_t bytes, const struct cuda_access *access, size_t count);
