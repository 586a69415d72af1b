// The root of the tree, whoever started the ranks: it hands each packet and signal to the part that acts on
// it. The parts call only downwards:
//
//   job, adopt                              launch a plan, or adopt another launcher's ranks
//   root
//   request, spawn, names, libraries, watch act on requests and reports, and may end the job
//   survivors                               lets it outlive ranks and hosts
//   ending                                  decides how the job ends
//   profile_files                           writes the profile and the trace
//   output, children, spawned, reply, barrier, fence, debugger, input
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Starts the event loop.
void root_start(const struct setup *job_setup, const struct launch_plan *plan);

// Fills in the job's id and parent, and sends the launch to its `daemon_count` daemons.
void root_launch(struct launch *launch, int daemon_count);

// Takes a packet that receipts_admit has let through. The caller handles PACKET_SHAPE and PACKET_PRESENT,
// which count as malformed here.
void root_take(const struct tree_packet *packet);
