// MPI's portable representation: big-endian, with sizes fixed by the standard.
#pragma once

#include "datatype/datatype.h"

// Both convert the packed bytes [offset, offset + bytes) of `data`, which is made of `type`. The range holds
// whole values. An integer that is too large for its external size is MPI_ERR_CONVERSION.
status external32_pack(const struct buffer *data, const struct datatype *type, int64_t offset, int64_t bytes,
                       void *external);
status external32_unpack(const struct buffer *data, const struct datatype *type, int64_t offset,
                         int64_t bytes, const void *external);
