// Registered memory and the keys to it, in whichever modes the provider asks for.
#pragma once

#include "transport/netmod/netmod.h"

// As a netmod's `register_memory`, `deregister`, `open_key` and `close_key`.
status region_register(struct netmod_memory *memory, enum memory_use use, struct memory_key *key);
void region_close(void *region);
status region_open_key(struct netmod_peer *to, const struct memory_key *key, struct remote_address *remote);
void region_close_key(const struct remote_address *remote);

// NULL for memory that is not registered.
void *region_descriptor(const struct netmod_memory *memory);
