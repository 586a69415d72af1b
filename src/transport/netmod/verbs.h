// What libibverbs knows, and neither UCX nor libfabric tells.
#pragma once

#include "base/compiler.h"

// The most entries that a queue may have on every one of the host's verbs adapters.
struct verbs_limits {
    int completions;
    int shared_receives; // on those that have shared receive queues
    bool some_cannot_share;
};
#define VERBS_UNLIMITED ((struct verbs_limits){INT32_MAX, INT32_MAX, false})

// VERBS_UNLIMITED on a host with no such adapter.
struct verbs_limits verbs_find_limits(void);

// Whether a forked child may share registered pages, as it may from Linux 5.12 on.
bool verbs_forks_safely(void);
