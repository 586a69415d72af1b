// Looking into other ranks' shared blocks for a moment, without knowing where they begin and end.
#pragma once

#include "base/compiler.h"

// Where these bytes of the host's shared file can be found until the next call, or NULL.
char *shared_view(uint64_t offset, size_t bytes);
