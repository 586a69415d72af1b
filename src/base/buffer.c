#include "base/buffer.h"

enum { STAGING_BYTES = 8192 };

void buffer_copy(const struct buffer *to, const struct buffer *from)
{
    int64_t bytes = smaller(to->bytes, from->bytes);
    if (!from->layout) {
        if (to->layout || to->base != from->base)
            buffer_write(to, 0, from->base, bytes);
    } else if (!to->layout) {
        buffer_read(from, 0, to->base, bytes);
    } else if (bytes > 0 && (buffer_is_on_device(to) || buffer_is_on_device(from))) {
        (buffer_is_on_device(to) ? to : from)->layout->device_copy(to, from, bytes);
    } else {
        char staging[STAGING_BYTES];
        for (int64_t done = 0; done < bytes; done += STAGING_BYTES) {
            int64_t piece = smaller(STAGING_BYTES, bytes - done);
            buffer_read(from, done, staging, piece);
            buffer_write(to, done, staging, piece);
        }
    }
}
