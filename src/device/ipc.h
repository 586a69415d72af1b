// A driver's calls that let one process map device memory of another. How depends on the allocator:
//
//   method        named by            the importer maps
//   IPC_HANDLE    a handle            the allocation
//   IPC_VIRTUAL   a file descriptor   one physical allocation of a reserved range
#pragma once

#include "base/status.h"

enum ipc_method { IPC_NONE, IPC_HANDLE, IPC_VIRTUAL, IPC_METHODS };

struct ipc_handle {
    char bytes[64];
};

// Memory that is exported as a whole.
struct ipc_region {
    uint64_t id; // of what the importer maps; it changes when the address gets other memory
    int64_t start, bytes;
    enum ipc_method method;
    int file; // or -1
};

// The device's context must be current. False, -1 and 0 mean that the driver refuses.
struct ipc_driver {
    status (*load)(void);

    struct ipc_region (*region_at)(uintptr_t address); // without a file
    bool (*export_handle)(const struct ipc_region *region, struct ipc_handle *handle);
    // The file keeps the memory allocated until it is closed.
    int (*export_file)(const struct ipc_region *region);

    // Gives an address. The caller keeps the file.
    uintptr_t (*map)(const struct ipc_region *region, const struct ipc_handle *handle);
    // Only a mapping by IPC_HANDLE belongs to the context. The other needs none here, and outlives a reset.
    void (*unmap)(const struct ipc_region *region, uintptr_t mapped);
};

INTERNAL const struct ipc_driver cuda_ipc;
