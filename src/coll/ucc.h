// Blocking collectives through UCC, for networks that can take them over. UCC is loaded by the first of them.
#pragma once

#include "base/settings.h"
#include "coll/collective.h"

// HCOLL's users are given its successor.
static inline bool ucc_is_wanted(void)
{
    return settings.ucc | settings.hcoll;
}

// As coll_shm_try.
bool coll_ucc_try(const struct collective *call, status *result);
