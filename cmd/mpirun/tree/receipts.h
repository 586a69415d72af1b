// mpirun's end of the journals and resyncs of protocol/journal.h.
#pragma once

#include "mpirun/protocol/description.h"
#include "mpirun/protocol/packet.h"

// Does nothing without fault_tolerance. A host that does not answer a resync causes PACKET_HOSTS_LOST.
void receipts_start(int host_count);

// As branches_send. Once receipts have started, it numbers the packet and keeps a copy.
void receipts_send(const struct tree_packet *packet);

// Checks each packet that comes up. False for one that the caller must drop: a receipt, PACKET_ATTACHED, or a
// numbered packet that is out of sequence or from a dead host.
bool receipts_admit(const struct tree_packet *packet);

// Declares the first of the lost hosts dead, and begins a resync with the others. False if that host was dead
// already.
bool receipts_outlive(const struct tree_packet *loss);
