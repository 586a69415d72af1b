// Which network carries messages between hosts. These functions depend on their arguments alone, so every
// rank comes to the same answer.
#pragma once

#include "base/settings.h"

#include <stdio.h>

enum network { NETWORK_TCP, NETWORK_UCX, NETWORK_OFI, NETWORKS };
INTERNAL const char *const network_names[NETWORKS];

enum adapter { ADAPTER_RDMA, ADAPTER_OMNI_PATH, ADAPTER_SLINGSHOT, ADAPTER_EFA, ADAPTERS };

struct adapter_kind {
    const char *name;
    enum network network; // that drives it
};
INTERNAL const struct adapter_kind adapter_kinds[ADAPTERS];

// Sets of networks and of adapters are bit masks.
static inline unsigned bit(unsigned index)
{
    return 1U << index;
}

// What the settings say.
struct network_policy {
    unsigned allowed; // networks
    unsigned named;   // those of them that were asked for by name
    bool shared_memory, windows_by_ucx;
    char text[256]; // such as "pml=ucx btl=^tcp"
};

status choice_read_policy(const struct settings *from, struct network_policy *policy);

// The networks that a host with these adapters should try to open.
unsigned choice_worth_opening(const struct network_policy *policy, unsigned adapters);

// Whether a network is wanted even where it would only run in software.
bool choice_insists_on(const struct network_policy *policy, enum network network);

// What one rank published.
struct network_support {
    const char *host;
    unsigned adapters, opened;
    // For an open network, what it runs on: libfabric's must be the same everywhere. For one that would not
    // open, why. Empty if it was not tried.
    const char *notes[NETWORKS];
};

struct network_choice {
    enum network network;
    char warning[512]; // not empty if TCP stands in for a fast adapter
};

// `reasons` may be NULL.
status choice_make(const struct network_policy *policy, const struct network_support *supports, int count,
                   FILE *reasons, struct network_choice *choice);
