#include "mpirun/protocol/address_page.h"

#include <string.h>

enum { HEAD_BYTES = offsetof(struct address_entry, address) };

struct change {
    uint8_t same, differing;
};

void page_add(struct evbuffer *page, struct page_cursor *cursor, const struct address_entry *entry,
              size_t address_bytes)
{
    uint16_t length = (uint16_t)(HEAD_BYTES + address_bytes);
    const char *now = (const char *)entry, *before = (const char *)&cursor->entry;
    evbuffer_add(page, &length, sizeof length);
    for (size_t at = 0; at < length;) {
        struct change change = {0, 0};
        for (; at < length && change.same < UINT8_MAX && now[at] == before[at]; at++)
            change.same++;
        for (; at < length && change.differing < UINT8_MAX && now[at] != before[at]; at++)
            change.differing++;
        evbuffer_add(page, &change, sizeof change);
        evbuffer_add(page, now + at - change.differing, change.differing);
    }
    memcpy(&cursor->entry, entry, length);
}

static bool take(const struct page_cursor *cursor, size_t *taken, void *to, size_t bytes)
{
    if (bytes > cursor->bytes - *taken)
        return false;
    memcpy(to, cursor->data + *taken, bytes);
    *taken += bytes;
    return true;
}

bool page_next(struct page_cursor *cursor)
{
    size_t taken = 0;
    uint16_t length;
    if (!take(cursor, &taken, &length, sizeof length) || length < HEAD_BYTES || length > sizeof cursor->entry)
        return false;
    struct change change;
    for (size_t at = 0; at < length; at += (size_t)change.same + change.differing)
        if (!take(cursor, &taken, &change, sizeof change) || at + change.same + change.differing > length ||
            !take(cursor, &taken, (char *)&cursor->entry + at + change.same, change.differing))
            return false;
    cursor->address_bytes = length - HEAD_BYTES;
    cursor->data += taken;
    cursor->bytes -= taken;
    return true;
}
