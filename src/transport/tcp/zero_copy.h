// Sending pages by reference. The kernel reads them until the receiver has taken the data, so the sender must
// leave them alone until the receiver says so.
#pragma once

#include <sys/types.h>

enum { ZERO_COPY_REFUSED = -2 };

// As send, or ZERO_COPY_REFUSED where the kernel will not do it for this process or this memory.
ssize_t send_by_reference(int socket, const void *data, size_t bytes);

enum { SPLICE_BYTES_MAX = 256 << 10 }; // for one call
