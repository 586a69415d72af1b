// The type signature: a datatype's sequence of basic types, without their displacements.
#pragma once

#include "datatype/datatype.h"

enum measure { MEASURE_BYTES, MEASURE_BASICS };

// Takes as many basic values from consecutive elements as fit in `amount`, and gives their amount in the
// other unit. `*rest` is what is left of the amount. The result is negative if it overflows.
int64_t datatype_measure(const struct datatype *type, int64_t amount, enum measure from, enum measure to,
                         int64_t *rest);

// Visits the stretches of one basic type among the packed bytes [offset, offset + bytes) of consecutive
// elements, until `visit` fails. The range holds whole values.
typedef status basics_visitor(void *subject, struct datatype *basic, int64_t count);
status datatype_each_basic(const struct datatype *type, int64_t offset, int64_t bytes, basics_visitor *visit,
                           void *subject);
