// Whether memory is a device's. No driver is loaded or started unless the program has done so, or asks.
#pragma once

#include "device/kind.h"

#include <stdatomic.h>

// Points to NULL for as long as it is certain that the process has no driver.
INTERNAL void *const volatile *_Atomic device_alert;

static inline bool devices_are_possible(void)
{
    return unlikely(*atomic_load_explicit(&device_alert, memory_order_relaxed));
}

// The kind whose driver the program has loaded, once device_find has seen it; until then NULL.
INTERNAL const struct memory_kind *_Atomic device_kind;

// True for a device's own memory and for managed memory. Pinned memory is the host's.
COLD bool device_find(const void *address, struct allocation *found);
COLD bool device_claims(const void *address);

static inline bool is_device_memory(const void *address)
{
    return devices_are_possible() && device_claims(address);
}

// Ends with NULL.
INTERNAL const struct memory_kind *const memory_kinds[];

// Loads and starts the driver. Describes its devices, or says why buffers of this kind would not work.
status memory_kind_survey(const struct memory_kind *kind, char note[KIND_NOTE_BYTES]);

// The same verdict, for a name such as "cuda" or "cuda:device".
bool memory_kind_works(const char *name);

// The name of the kind whose driver the program itself has started, or NULL.
const char *memory_kind_in_use(void);
