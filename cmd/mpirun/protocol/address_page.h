// The network addresses of one host's ranks, as they travel through the tree.
//
// The addresses differ in few bytes, so each entry is written as its changes to the one before. A page of 128
// TCP addresses takes about 1.5 KB.
//
//   | length | same, differing, bytes... | same, differing, bytes... | length | ...
#pragma once

#include "boot/boot.h"

#include <event2/buffer.h>

struct address_entry {
    int32_t rank;
    uint32_t kind; // see boot_publish_address
    char address[PUBLISHED_BYTES_MAX];
};

// A cursor starts zeroed, except for `data` and `bytes` when reading.
struct page_cursor {
    struct address_entry entry; // the last one written or read
    size_t address_bytes;
    const char *data;
    size_t bytes; // that are left to read
};

void page_add(struct evbuffer *page, struct page_cursor *cursor, const struct address_entry *entry,
              size_t address_bytes);

// False at the end. If bytes are left then, the page is malformed.
bool page_next(struct page_cursor *cursor);
