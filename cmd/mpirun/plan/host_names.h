// Deciding when two names mean the same host.
#pragma once

#include <netdb.h>
#include <stdbool.h>

const char *host_own_name(void);

// Whether the names are the same, or one is the other without its domain.
bool host_names_agree(const char *a, const char *b);

// Whether the name or address is this host's. The resolver is asked only about this host's name with a domain
// added, which may belong to another site's host.
bool host_is_local(const char *name);

// NULL if the name has no address. Free the result with freeaddrinfo.
struct addrinfo *host_resolve(const char *name);
bool host_addresses_overlap(const struct addrinfo *a, const struct addrinfo *b);
