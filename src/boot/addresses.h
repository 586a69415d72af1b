// The ranks' network addresses. They stay with the launcher, and a rank fetches each when it first needs it.
#pragma once

#include "boot/boot.h"

// In a job on several hosts every rank calls this once, which enters the barrier. Addresses of one `kind`
// must have in common all that the ranks need to agree on.
void boot_publish_address(const void *address, size_t bytes, uint32_t kind);

// Sleeps until all have published. Gives the first rank of each kind, in rank order, and returns their
// number.
int boot_await_addresses(const int32_t **samples);

// After that. It may wait for the launcher, but never for a rank. NULL if that rank has published nothing.
const void *boot_address_of(int rank);
