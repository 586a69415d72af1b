// Waking a rank of this host that sleeps in the engine. Ring after storing what it may be waiting for.
//
// There is no fence between that store and the look at the bell. A rank arms its bell and then polls for
// some microseconds more, far longer than a store takes to arrive; and it never sleeps without a timeout.
#pragma once

#include "base/object.h"
#include "base/status.h"

#include <stdatomic.h>

enum { DOORBELL_NAME_BYTES = 6 }; // what the kernel's automatic names have

struct doorbell {
    _Alignas(2 * CACHE_LINE) _Atomic worker_set armed; // the workers that a sleeper watches
    char name[DOORBELL_NAME_BYTES];                    // of the owner's socket
    _Alignas(CACHE_LINE) _Atomic bool is_away;         // see engine_is_away
};
INTERNAL struct doorbell *doorbells; // by local rank, in shared memory

void doorbell_wake(int local_rank);

static inline bool doorbell_is_armed(int local_rank)
{
    return unlikely(atomic_load_explicit(&doorbells[local_rank].armed, memory_order_relaxed));
}

// For a store that only those workers of that rank can be waiting for.
static inline void doorbell_ring_for(int local_rank, worker_set set)
{
    if (unlikely(atomic_load_explicit(&doorbells[local_rank].armed, memory_order_relaxed) & set))
        doorbell_wake(local_rank);
}

static inline void doorbell_ring(int local_rank)
{
    doorbell_ring_for(local_rank, EVERY_WORKER);
}

// For a store that many ranks may be waiting for: if nobody on the host sleeps, nobody needs ringing.
INTERNAL atomic_uint *doorbells_armed;

static inline bool doorbell_anyone_sleeps(void)
{
    return unlikely(atomic_load_explicit(doorbells_armed, memory_order_relaxed));
}

// For the transport itself: this rank's own bell.
status doorbell_start(void);
void doorbell_arm(worker_set set);
void doorbell_disarm(void);
