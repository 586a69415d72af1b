// A sparse exchange: each rank has records for some ranks, and none knows who has records for it.
//
// Records travel as in Bruck's alltoall. In step k, a rank passes on those whose remaining distance has bit k
// set, to the rank 2^k ahead. So it talks to the same few ranks as in coll_oob_max, whatever the
// destinations, and keeps no state for each rank. The exchange is also a barrier.
#pragma once

#include "coll/oob.h"

// Each record starts with this.
struct route {
    int32_t from, to;
};

struct records {
    void *items; // from malloc
    int64_t count;
    size_t bytes_each;
};

// Replaces this rank's records with those that are for it. They come sorted by sender, each one's in the
// order given. The caller sets `to` and frees the items, after a failure too.
status coll_exchange_sparse(struct oob_comm oob, struct records *records);
