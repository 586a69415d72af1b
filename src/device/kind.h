// A kind of memory that the processor cannot touch, and the driver that moves it. Each vendor's is one file
// that fills in a `struct memory_kind`, and a line in device.c. The rest of the core knows none of them.
#pragma once

#include "base/status.h"
#include "device/ipc.h"

// What one call of the program's allocator made.
struct allocation {
    uintptr_t start;
    uint64_t id;   // never 0, and never used again in this process
    void *context; // the driver's, for the device that has it
    int ordinal;   // of that device
    enum { ALLOCATED_ON_HOST, ALLOCATED_ON_DEVICE, ALLOCATED_MANAGED } where;
};

// Rows of equal width, evenly spaced. Either end may be any memory of this process.
struct grid {
    uintptr_t to, from;
    int64_t to_pitch, from_pitch, width, rows;
};

enum { KIND_NOTE_BYTES = 256 };

// A function with no way to report failure ends the job, and gives the driver's reason.
struct memory_kind {
    const char *name;         // as in the mpi_memory_alloc_kinds key
    const char *narrow_names; // likewise, separated by spaces
    const char *library;      // how the driver's file name starts
    status (*load)(void);
    // Fails unless there is a device, and otherwise describes them. Only `may_start` lets it start the
    // driver.
    status (*survey)(bool may_start, char note[KIND_NOTE_BYTES]);
    bool (*find)(uintptr_t address, struct allocation *found); // false for memory that is not the driver's

    // For a library that uses the calling thread's context.
    void (*push_context)(void *context);
    void (*pop_context)(void);

    // A queue makes copies in order, behind what the program has given to the device's default stream.
    // It, and all that is made from it, goes with its context.
    void *(*queue_new)(void *context);
    char *(*allocate_pinned)(void *queue, int64_t bytes);
    uintptr_t (*allocate_shareable)(void *queue, int64_t bytes); // on the device; 0 if that is full
    void (*copy)(void *queue, const struct grid *grid);
    void (*finish)(void *queue); // waits for the copies
    void (*settle)(void *queue); // waits for the default stream, before others use the memory

    // A mark is set behind the copies queued so far.
    void *(*mark_new)(void *queue);
    void (*mark_set)(void *queue, void *mark);
    void (*mark_await)(void *queue, void *mark);

    const struct ipc_driver *ipc;
};

INTERNAL const struct memory_kind cuda_kind;
