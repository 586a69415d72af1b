// Applying an operation to buffers that may be packed, laid out as the program's datatype, or on a device.
#pragma once

#include "op/op.h"

// out = left op right, for whole elements of `type`. `out` may be either input. It may call the program's
// code.
status combine(const struct op *op, struct datatype *type, const struct buffer *out,
               const struct buffer *left, const struct buffer *right);
