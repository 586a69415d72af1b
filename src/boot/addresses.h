// The ranks' network addresses. They stay with the launcher, and a rank fetches each when it first needs it.
#pragma once

#include "boot/boot.h"

// In a job on several hosts every rank calls this once, which enters the launcher's barrier. Addresses of one
// `kind` must be equal in everything that the ranks need to agree on, since one sample stands for all.
void boot_publish_address(const void *address, size_t bytes, uint32_t kind);

// Sleeps until all ranks have published. Sets `samples` to the first rank of each kind, in rank order, and
// returns how many there are.
int boot_await_addresses(const int32_t **samples);

// After boot_await_addresses. May wait for the launcher, but never for a rank. NULL if `rank` published none.
const void *boot_address_of(int rank);
