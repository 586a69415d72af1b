// Sharing CUDA memory between processes: cudaMalloc's by a handle, and virtual memory by a file.
#include "base/library.h"
#include "base/map.h"
#include "device/cuda_abi.h"
#include "device/kind.h"

#include <fcntl.h>
#include <string.h>

#define HANDLE_FUNCTIONS(F)                                                                                  \
    F(cuPointerGetAttribute)                                                                                 \
    F(cuIpcGetMemHandle)                                                                                     \
    F(cuIpcOpenMemHandle_v2)                                                                                 \
    F(cuIpcCloseMemHandle)
LIBRARY_FUNCTIONS(by_handle, HANDLE_FUNCTIONS);

#define FILE_FUNCTIONS(F)                                                                                    \
    F(cuCtxGetDevice)                                                                                        \
    F(cuMemGetAddressRange_v2)                                                                               \
    F(cuMemRetainAllocationHandle)                                                                           \
    F(cuMemRelease)                                                                                          \
    F(cuMemExportToShareableHandle)                                                                          \
    F(cuMemImportFromShareableHandle)                                                                        \
    F(cuMemAddressReserve)                                                                                   \
    F(cuMemAddressFree)                                                                                      \
    F(cuMemMap)                                                                                              \
    F(cuMemUnmap)                                                                                            \
    F(cuMemSetAccess)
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
    return by_handle.cuPointerGetAttribute(&value, which, address) == CUDA_OK ? value : 0;
}

// The manual does not say that remapping changes a buffer's id, so the physical allocation's id is mixed in.
static void describe_virtual(uintptr_t address, struct ipc_region *region)
{
    uint64_t block = attribute(address, CUDA_BLOCK_ID), start = 0;
    size_t bytes = 0;
    if (!block || by_file.cuMemGetAddressRange_v2(&start, &bytes, address) != CUDA_OK ||
        address - start >= bytes)
        return;
    region->id = hash_mix(region->id, block);
    region->start = (int64_t)start;
    region->bytes = (int64_t)bytes;
    region->method = IPC_VIRTUAL;
}

static struct ipc_region region_at(uintptr_t address)
{
    struct allocation allocation;
    struct ipc_region region = {.method = IPC_NONE, .file = -1};
    if (!cuda_kind.find(address, &allocation) || allocation.where != ALLOCATED_ON_DEVICE)
        return region;
    // A process has a single import of a pool's allocation. Freeing it could unmap the program's own import,
    // and may synchronise the device.
    if (attribute(address, CUDA_POOL))
        return region;
    region.id = allocation.id;
    if (attribute(address, CUDA_HAS_IPC_HANDLE)) {
        region.method = IPC_HANDLE;
        region.start = (int64_t)allocation.start;
        region.bytes = INT64_MAX - region.start; // the driver refuses a copy past the real end
    } else if (has_file_functions && attribute(address, CUDA_SHARE_TYPES) & CUDA_SHARE_BY_FILE) {
        describe_virtual(address, &region);
    }
    return region;
}

static bool export_handle(const struct ipc_region *region, struct ipc_handle *handle)
{
    struct cuda_share_handle made = {0};
    int result = by_handle.cuIpcGetMemHandle(&made, (uint64_t)region->start);
    memcpy(handle, &made, sizeof made);
    return result == CUDA_OK;
}

static int export_file(const struct ipc_region *region)
{
    uint64_t physical = 0;
    int file = -1;
    if (by_file.cuMemRetainAllocationHandle(&physical, (void *)(uintptr_t)region->start) != CUDA_OK)
        return -1;
    int result = by_file.cuMemExportToShareableHandle(&file, physical, CUDA_SHARE_BY_FILE, 0);
    by_file.cuMemRelease(physical);
    if (result != CUDA_OK)
        return -1;
    fcntl(file, F_SETFD, FD_CLOEXEC);
    return file;
}

// ---- Importing

static uintptr_t map_physical(uint64_t physical, size_t bytes)
{
    struct cuda_access access = {CUDA_ON_DEVICE, -1, CUDA_READ_WRITE};
    uint64_t start = 0;
    by_file.cuCtxGetDevice(&access.device);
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

static uintptr_t map(const struct ipc_region *region, const struct ipc_handle *handle)
{
    void *file = (void *)(intptr_t)region->file;
    uint64_t start = 0;
    if (region->method == IPC_VIRTUAL)
        return import_physical(file, (size_t)region->bytes);
    struct cuda_share_handle same;
    memcpy(&same, handle, sizeof same);
    return by_handle.cuIpcOpenMemHandle_v2(&start, same, CUDA_MAP_PEERS) == CUDA_OK ? start : 0;
}

static void unmap(const struct ipc_region *region, uintptr_t mapped)
{
    if (region->method == IPC_VIRTUAL) {
        by_file.cuMemUnmap(mapped, (size_t)region->bytes);
        by_file.cuMemAddressFree(mapped, (size_t)region->bytes);
    } else {
        by_handle.cuIpcCloseMemHandle(mapped);
    }
}

const struct ipc_driver cuda_ipc = {
    .load = load,
    .region_at = region_at,
    .export_handle = export_handle,
    .export_file = export_file,
    .map = map,
    .unmap = unmap,
};
