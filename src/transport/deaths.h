// What the death of a process (boot/deaths.h) does to its peers.
#pragma once

#include "boot/deaths.h"
#include "transport/peer.h"

// How many entries of the log this process has acted on.
INTERNAL int deaths_handled;

// With all workers held: fails the peers of those that have died since the last call.
COLD void peers_handle_deaths(int count);

// For a peer that has just been attached.
COLD void peer_fail_if_dead(struct peer *peer);

// What a peer that its transport has lost should fail with. It may sleep until the launcher has spoken.
COLD status peer_judge_loss(const struct peer *peer, status failure);

// Whether the death of this rank of the host has been handled.
static inline bool local_rank_is_dead(int local_rank)
{
    return deaths_include(deaths_handled, process_in_job(job.id, job.local_ranks[local_rank]));
}
