// What a rank may ask of mpirun: the other side of boot/request.h.
#pragma once

#include "mpirun/protocol/packet.h"

// False if the packet is malformed.
bool request_take(const struct tree_packet *request);
