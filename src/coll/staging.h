// Host staging. All ranks must run the same algorithm, whatever memory each has. So where an algorithm
// touches the data directly, a rank whose data is on a device takes part with a copy of it on the host.
#pragma once

#include "coll/select.h"

// In place of the backend's `start`, for a blocking call whose sides may be on a device.
COLD status staging_start(const struct collective *call, const struct rule *rule);
