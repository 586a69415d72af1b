// Chooses which of a provider's adapters this rank uses.
//
//   cxi, efa          all adapters are on one fabric, so the host's ranks share out the nearest
//   verbs             likewise, among the adapters that are on the first one's fabric
//   opx, psm2, psm3   the first entry leaves it to the provider, which opens a unit near the caller
//
// Except on cxi and efa, every rank stripes over all the domains that ofi_adapters names.
#pragma once

#include "transport/netmod/ofi/provider.h"

bool rails_may_use(const struct fi_info *info);

// `first` is the provider's first entry that may be used. Sets each rail's `info`, and returns how many.
int rails_choose(struct fi_info *first, struct ofi_rail rails[RAILS_MAX]);

// opx picks a unit whichever domain is opened, so it must be told the number of one that ofi_adapters has
// chosen. NULL if there is nothing to tell.
const char *rails_opx_unit(const struct fi_info *info);
