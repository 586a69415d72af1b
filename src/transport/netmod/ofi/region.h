// Registered memory and the keys to it, in whichever modes the provider asks for.
#pragma once

#include "transport/netmod/netmod.h"

// For memory that only this process uses. It does nothing if `region` is set, or the provider needs none.
status region_for_local_use(void *start, size_t bytes, uint64_t access, void **region);

// For a region that may be NULL.
void *region_descriptor(void *region);

// As a netmod's `expose`, `withdraw`, `open_key` and `close_key`.
status region_expose(void *start, int64_t bytes, bool writable, void **region, struct memory_key *key);
void region_close(void *region);
status region_open_key(struct netmod_peer *endpoint, const struct memory_key *key,
                       struct remote_address *place);
void region_close_key(const struct remote_address *place);
