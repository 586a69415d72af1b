// libfabric as a carrier: messages go over one reliable datagram endpoint, and a loan is read by RMA.
#pragma once

#include "transport/carrier.h"

// A software provider is used only if a setting or FI_PROVIDER names it.
status ofi_open(struct opening *opening);
