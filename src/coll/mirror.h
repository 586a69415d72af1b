// The shared-memory paths touch a collective's data directly, and all ranks must take them or none. So a rank
// whose data is on a device takes part with a copy of it on the host.
#pragma once

#include "coll/collective.h"

// As collective_run_blocking, for a call whose sides may be on a device.
COLD status collective_run_mirrored(const struct collective *call);
