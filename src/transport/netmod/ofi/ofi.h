// libfabric as a netmod: messages go over one reliable datagram endpoint, and a loan is read by RMA.
#pragma once

#include "transport/netmod/netmod.h"

// A software provider is used only if a setting or FI_PROVIDER names it.
status ofi_open(struct opened_network *opening);
