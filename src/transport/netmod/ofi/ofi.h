// libfabric as a netmod: one reliable datagram endpoint, on which zero-copy transfers are read by RMA.
#pragma once

#include "transport/netmod/netmod.h"

// A software provider is used only if a setting or FI_PROVIDER names it.
status ofi_open(struct opened_network *opened);
