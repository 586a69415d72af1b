// The part of CUDA's driver interface that Dunlin calls, as in CUDA 11.1 and later, so that building needs no
// toolkit. Functions have the names that the library exports. Contexts, streams and events are pointers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CUDA_OK = 0, CUDA_INVALID_VALUE = 1 };
enum { CUDA_HOST_MEMORY = 1, CUDA_DEVICE_MEMORY = 2, CUDA_ANY_MEMORY = 4 };
enum { CUDA_STREAM_BEHIND_DEFAULT = 0, CUDA_EVENT_UNTIMED = 2, CUDA_PINNED_FOR_ALL = 1, CUDA_MAP_PEERS = 1 };

enum cuda_attribute {
    CUDA_CONTEXT = 1,     // void *
    CUDA_MEMORY_TYPE = 2, // unsigned
    CUDA_BUFFER_ID = 7,   // uint64_t
    CUDA_IS_MANAGED = 8,  // unsigned, zeroed first
    CUDA_DEVICE = 9,      // int
    CUDA_RANGE_START = 11 // uint64_t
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
int cuIpcGetMemHandle(struct cuda_share_handle *handle, uint64_t start);
int cuIpcOpenMemHandle_v2(uint64_t *start, struct cuda_share_handle handle, unsigned flags);
int cuIpcCloseMemHandle(uint64_t start);
