// The address pages that one of the launcher's processes has seen. mpirun has them all. A daemon asks for one
// when a rank first needs it, and each proxy on the way asks only once for all the hosts below it.
//
// A page is a PACKET_ADDRESSES. A page from a later exchange invalidates those of earlier ones.
#pragma once

#include "mpirun/protocol/packet.h"

typedef void page_handler(int64_t asker, const struct tree_packet *page);

// Keeps a copy of the page, and answers the askers that wait for it.
void page_cache_put(const struct tree_packet *page, page_handler *answer);

// Answers now, or when the page is put. True if the caller must ask its parent for it.
bool page_cache_ask(int host, int64_t asker, page_handler *answer);

// Calls `ask` for each page that is still awaited.
void page_cache_ask_again(void (*ask)(int host));
