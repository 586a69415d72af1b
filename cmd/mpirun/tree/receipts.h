// mpirun's end of the journals and resyncs of protocol/journal.h.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Does nothing without fault_tolerance. A host that does not answer a resync causes PACKET_HOSTS_LOST.
void receipts_start(int host_count);

// As branches_send. Once receipts have started, it numbers the packet and keeps a copy.
void receipts_send(const struct tree_packet *packet);

// Sees each packet that comes up. False if it is to go no further.
bool receipts_admit(const struct tree_packet *packet);

// The job goes on without the first of these hosts, and with those of the others that answer. False if it
// already does.
bool receipts_outlive(const struct tree_packet *loss);
