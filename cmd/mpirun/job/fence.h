// Gathers what daemons give to a PMI or PMIx fence, and sends it to all: the other side of host/pmi/fence.h.
#pragma once

#include "mpirun/protocol/packet.h"

void fence_take_part(const struct tree_packet *part);
