// Registered memory and the keys to it, in whichever modes the provider asks for. Memory that is long enough
// to be striped is registered on every rail.
#pragma once

#include "transport/netmod/netmod.h"

// As a netmod's `register_memory`, `deregister`, `open_key` and `close_key`.
status region_register(struct netmod_memory *memory, enum memory_use use, struct memory_key *key);
void region_close(void *registration);
status region_open_key(struct netmod_peer *to, const struct memory_key *key, struct remote_address *remote);
void region_close_key(const struct remote_address *remote);

// NULL for memory that is not registered.
void *region_descriptor(const struct netmod_memory *memory, int rail);

uint64_t region_key(const struct remote_address *remote, int rail);

// Ends the cached registrations that are not in use.
void region_empty_cache(void);
