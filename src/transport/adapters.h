#pragma once

#include "transport/choice.h"

// The fast network adapters that hwloc finds on this host, as a mask of enum adapter.
status adapters_find(unsigned *adapters);
