// CUDA's three ways of sharing memory between processes.
#include "base/library.h"
#include "base/map.h"
#include "device/cuda_abi.h"
#include "device/kind.h"

#include <fcntl.h>
#include <string.h>

#define HANDLE_FUNCTIONS(F)                                                                                  \
    F(cuIpcGetMemHandle)                                                                                     \
    F(cuIpcOpenMemHandle_v2)                                                                                 \
    F(cuIpcCloseMemHandle)
LIBRARY_FUNCTIONS(by_handle, HANDLE_FUNCTIONS);

#define FILE_FUNCTIONS(F)                                                                                    \
    F(cuCtxGetDevice)                                                                                        \
    F(cuPointerGetAttribute)                                                                                 \
    F(cuMemGetAddressRange_v2)                                                                               \
    F(cuMemFree_v2)                                                                                          \
    F(cuMemRetainAllocationHandle)                                                                           \
    F(cuMemRelease)                                                                                          \
    F(cuMemExportToShareableHandle)                                                                          \
    F(cuMemImportFromShareableHandle)                                                                        \
    F(cuMemAddressReserve)                                                                                   \
    F(cuMemAddressFree)                                                                                      \
    F(cuMemMap)                                                                                              \
    F(cuMemUnmap)                                                                                            \
    F(cuMemSetAccess)                                                                                        \
    F(cuMemPoolExportToShareableHandle)                                                                      \
    F(cuMemPoolImportFromShareableHandle)                                                                    \
    F(cuMemPoolSetAccess)                                                                                    \
    F(cuMemPoolDestroy)                                                                                      \
    F(cuMemPoolExportPointer)                                                                                \
    F(cuMemPoolImportPointer)
LIBRARY_FUNCTIONS(by_file, FILE_FUNCTIONS);

static bool has_file_functions;

static status load(void)
{
    has_file_functions = LIBRARY_LOAD(by_file, CUDA_LIBRARY) == OK;
    return LIBRARY_LOAD(by_handle, CUDA_LIBRARY);
}

// ---- Exporting

// 0 if the driver does not know it.
static uint64_t attribute(uintptr_t address, enum cuda_attribute which)
{
    uint64_t value = 0;
    return by_file.cuPointerGetAttribute(&value, which, address) == CUDA_OK ? value : 0;
}

// The manual does not say that remapping changes a buffer's id, or that a new pool gets a new handle. So the
// physical allocation's id is part of both. It also lets a pool's short-lived allocations share one import.
static void describe_file_region(uintptr_t address, struct ipc_region *region)
{
    // Driver 580 is reported to crash on importing a pool's allocation of a little over 5 GB.
    const size_t pooled_bytes_max = (size_t)4 << 30;
    uint64_t pool = attribute(address, CUDA_POOL), block = attribute(address, CUDA_BLOCK_ID), start = 0;
    size_t bytes = 0;
    region->id = pool && block ? hash_mix(pool, block) : hash_mix(region->id, block);
    if (by_file.cuMemGetAddressRange_v2(&start, &bytes, address) != CUDA_OK || address - start >= bytes)
        return;
    region->start = (int64_t)start;
    region->bytes = (int64_t)bytes;
    if (pool ? bytes <= pooled_bytes_max : block != 0)
        region->method = pool ? IPC_POOL : IPC_VIRTUAL;
}

static struct ipc_region region_at(uintptr_t address)
{
    struct allocation allocation;
    struct ipc_region region = {.method = IPC_NONE, .file = -1};
    if (!cuda_kind.find(address, &allocation) || allocation.where != ALLOCATED_ON_DEVICE)
        return region;
    region.id = allocation.id;
    if (has_file_functions && !attribute(address, CUDA_HAS_IPC_HANDLE) &&
        attribute(address, CUDA_SHARE_TYPES) & CUDA_SHARE_BY_FILE) {
        describe_file_region(address, &region);
        return region;
    }
    region.method = IPC_HANDLE;
    region.start = (int64_t)allocation.start;
    region.bytes = INT64_MAX - region.start; // the driver refuses a copy past the real end
    return region;
}

static bool export_handle(const struct ipc_region *region, struct ipc_handle *handle)
{
    struct cuda_share_handle made = {0};
    int result = region->method == IPC_POOL ? by_file.cuMemPoolExportPointer(&made, (uint64_t)region->start)
                                            : by_handle.cuIpcGetMemHandle(&made, (uint64_t)region->start);
    memcpy(handle, &made, sizeof made);
    return result == CUDA_OK;
}

static int export_physical(int *file, uintptr_t start)
{
    uint64_t physical = 0;
    int result = by_file.cuMemRetainAllocationHandle(&physical, (void *)start);
    if (result != CUDA_OK)
        return result;
    result = by_file.cuMemExportToShareableHandle(file, physical, CUDA_SHARE_BY_FILE, 0);
    by_file.cuMemRelease(physical);
    return result;
}

static int export_pool(int *file, uintptr_t start)
{
    void *pool = (void *)(uintptr_t)attribute(start, CUDA_POOL);
    return by_file.cuMemPoolExportToShareableHandle(file, pool, CUDA_SHARE_BY_FILE, 0);
}

static int export_file(const struct ipc_region *region)
{
    int file = -1;
    if ((region->method == IPC_POOL ? export_pool : export_physical)(&file, (uintptr_t)region->start) !=
        CUDA_OK)
        return -1;
    fcntl(file, F_SETFD, FD_CLOEXEC);
    return file;
}

// ---- Importing

static struct cuda_access own_access(void)
{
    struct cuda_access access = {CUDA_ON_DEVICE, -1, CUDA_READ_WRITE};
    by_file.cuCtxGetDevice(&access.device);
    return access;
}

static uintptr_t map_physical(uint64_t physical, size_t bytes)
{
    struct cuda_access access = own_access();
    uint64_t start = 0;
    if (by_file.cuMemAddressReserve(&start, bytes, 0, 0, 0) != CUDA_OK)
        return 0;
    if (by_file.cuMemMap(start, bytes, 0, physical, 0) == CUDA_OK) {
        if (by_file.cuMemSetAccess(start, bytes, &access, 1) == CUDA_OK)
            return start;
        by_file.cuMemUnmap(start, bytes);
    }
    by_file.cuMemAddressFree(start, bytes);
    return 0;
}

static uintptr_t import_physical(void *file, size_t bytes)
{
    uint64_t physical = 0;
    if (by_file.cuMemImportFromShareableHandle(&physical, file, CUDA_SHARE_BY_FILE) != CUDA_OK)
        return 0;
    uintptr_t start = map_physical(physical, bytes);
    by_file.cuMemRelease(physical); // the mapping holds the memory
    return start;
}

static uintptr_t import_pool(void *file)
{
    struct cuda_access access = own_access();
    void *pool = NULL;
    if (by_file.cuMemPoolImportFromShareableHandle(&pool, file, CUDA_SHARE_BY_FILE, 0) != CUDA_OK)
        return 0;
    if (by_file.cuMemPoolSetAccess(pool, &access, 1) == CUDA_OK)
        return (uintptr_t)pool;
    by_file.cuMemPoolDestroy(pool);
    return 0;
}

static struct cuda_share_handle as_cuda(const struct ipc_handle *handle)
{
    struct cuda_share_handle same;
    memcpy(&same, handle, sizeof same);
    return same;
}

static uintptr_t map(const struct ipc_region *region, const struct ipc_handle *handle)
{
    void *file = (void *)(intptr_t)region->file;
    uint64_t start = 0;
    if (region->method == IPC_VIRTUAL)
        return import_physical(file, (size_t)region->bytes);
    if (region->method == IPC_POOL)
        return import_pool(file);
    return by_handle.cuIpcOpenMemHandle_v2(&start, as_cuda(handle), CUDA_MAP_PEERS) == CUDA_OK ? start : 0;
}

static void unmap(const struct ipc_region *region, uintptr_t mapped)
{
    if (region->method == IPC_VIRTUAL) {
        by_file.cuMemUnmap(mapped, (size_t)region->bytes);
        by_file.cuMemAddressFree(mapped, (size_t)region->bytes);
    } else if (region->method == IPC_POOL) {
        by_file.cuMemPoolDestroy((void *)mapped);
    } else {
        by_handle.cuIpcCloseMemHandle(mapped);
    }
}

static uintptr_t open_in_pool(uintptr_t pool, const struct ipc_handle *handle)
{
    struct cuda_share_handle given = as_cuda(handle);
    uint64_t start = 0;
    return by_file.cuMemPoolImportPointer(&start, (void *)pool, &given) == CUDA_OK ? start : 0;
}

static void close_in_pool(uintptr_t start)
{
    by_file.cuMemFree_v2(start);
}

const struct ipc_driver cuda_ipc = {
    .load = load,
    .region_at = region_at,
    .export_handle = export_handle,
    .export_file = export_file,
    .map = map,
    .unmap = unmap,
    .open_in_pool = open_in_pool,
    .close_in_pool = close_in_pool,
};
