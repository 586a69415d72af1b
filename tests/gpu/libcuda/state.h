// What the files of the test driver share.
#pragma once

#include "../driver.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#define ERRORS(X)                                                                                            \
    X(INVALID_VALUE, 1)                                                                                      \
    X(OUT_OF_MEMORY, 2)                                                                                      \
    X(NOT_INITIALIZED, 3)                                                                                    \
    X(NO_DEVICE, 100)                                                                                        \
    X(INVALID_DEVICE, 101)                                                                                   \
    X(INVALID_CONTEXT, 201)                                                                                  \
    X(ALREADY_MAPPED, 208)                                                                                   \
    X(PEER_ACCESS_UNSUPPORTED, 217)                                                                          \
    X(INVALID_HANDLE, 400)                                                                                   \
    X(NOT_READY, 600)                                                                                        \
    X(NOT_SUPPORTED, 801)
#define ENUMERATE(name, value) name = (value),
enum { ERRORS(ENUMERATE) };

enum { DEVICES = 2, SLOTS = 512, SLOT_BYTES = 129 << 20, PITCH_MAX = INT32_MAX, NON_BLOCKING = 1 };
enum { GRANULE = 64 << 10 };

struct exported {
    pid_t process;
    int file, device;
    ino_t inode;
    uint64_t address, bytes;
};

// A physical allocation. Its file has a granule that starts with the label, and then the memory.
struct resource {
    struct label {
        int device;
        size_t bytes;
    } label;
    uint64_t id;
    int file, share_types;
    int handles, users; // it lives while it has either
    bool is_imported;
};

// What one cuMemMap made.
struct window {
    uint64_t start;
    size_t bytes;
    struct resource *physical; // NULL if it is free
    unsigned access;           // a bit for each device
};

struct slot {
    enum sort { FREE, PINNED, MANAGED, DEVICE, POOLED, MAPPED, RESERVED } sort;
    struct context *context;
    uint64_t id;
    size_t bytes;
    char *backing;
    struct exported origin;
    int references;
    struct cuda_properties *pool; // it stays when the slot is freed
};

#define REFUSE_IF(condition, error)                                                                          \
    if (condition)                                                                                           \
    return error
#define LOCK __attribute__((cleanup(unlock), unused)) int locked = pthread_mutex_lock(&lock)
#define ENTER                                                                                                \
    LOCK;                                                                                                    \
    REFUSE_IF(is_refused(__func__), NOT_SUPPORTED);                                                          \
    REFUSE_IF(!arena, NOT_INITIALIZED)

// Tests preload the driver, so these names must not take the place of a program's.
#pragma GCC visibility push(hidden)

// libcuda.c
extern pthread_mutex_t lock;
extern char *arena;
extern struct driver_counts counts;
extern uint64_t ids;

void unlock(const int *unused);
void forbid(bool condition, const char *what);
bool is_refused(const char *function);
uint64_t start_of(const struct slot *slot);
struct slot *slot_at(uint64_t address);
struct slot *free_slot(void);
void vacate(struct slot *slot);
void forbid_copies_into(const char *backing, size_t bytes);
bool are_peers(int device, int other);

// virtual.c
struct window *window_at(uint64_t address);
bool is_mapped(uint64_t start, size_t bytes, unsigned access);

#pragma GCC visibility pop
