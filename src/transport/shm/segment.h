// The fixed part of the host's shared file: what each local rank owns. The heap lies beyond it.
#pragma once

#include "base/status.h"
#include "transport/shm/ring.h"

// A rank polls its inbox, which all may write, and the rings that its busiest senders have claimed.
enum { RINGS_PER_RANK = 6, LOCAL_RANKS_MAX = UINT16_MAX };

// A ring for one sender, with the bounce buffers that this sender starts with (see link.h).
enum { BOUNCE_BUFFERS_PER_RING = 8, BOUNCE_BYTES = RECORD_BYTES_MAX };
struct sender_area {
    struct ring ring;
    atomic_int users;
    _Alignas(4096) char bounce_buffers[BOUNCE_BUFFERS_PER_RING]
                                      [BOUNCE_BYTES]; // processors fetch ahead within a page
};

// Where one worker of one rank receives.
struct mailbox {
    atomic_uint areas_taken;                          // a bit for each
    _Alignas(2 * CACHE_LINE) atomic_bool attending;   // see worker_set_attending
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t intent; // the slot that its owner is reserving: see deaths.c
    struct ring inbox;
    struct sender_area areas[RINGS_PER_RANK];
};

// What a rank tells the others of itself as it starts.
struct local_process {
    // For remote.c. The rank's own memory holds `token` too, at `token_address`.
    int32_t pid;
    uint64_t token_address;
    _Atomic uint64_t token;
    atomic_int worker_limit;
};
INTERNAL struct local_process *local_processes; // by local rank

status segment_start(void);

// The mailboxes of every local rank's worker of this number. The first rank to ask makes them. If it cannot,
// all get NULL.
struct mailbox *segment_mailboxes(int worker_number);
