// The order in which --reproducible reduces the ranks' vectors: from the right, x0 op (x1 op (x2 ...)).
// For sums of floats and doubles, each element's operands are first sorted by falling magnitude, so that it
// does not matter which rank gave which.
#pragma once

#include "op/op.h"

// `count` vectors of `bytes` each follow one another. It does nothing for other operations and types.
void sort_operands(const struct op *op, const struct datatype *element, char *vectors, int count,
                   int64_t bytes);
