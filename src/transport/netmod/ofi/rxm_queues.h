// The sizes of the queues that libfabric's rxm makes on a verbs adapter.
//
// All of a rank's connections share one completion queue. rxm gives it this many entries, and fails if the
// adapter cannot hold them:
//
//   universe * (sends + receives)      if each connection has receive buffers of its own
//   universe * sends + receives        if they share theirs
//
// With more connections than `universe`, libfabric 1.17 may run out of entries and stall, and later versions
// may overflow the queue.
#pragma once

#include "transport/netmod/verbs.h"

enum { RXM_USUAL_DEPTH = 128, RXM_USUAL_SHARED_RECEIVES = 4096 };

enum receive_sharing { SHARING_IF_NEEDED, SHARING_ALWAYS, SHARING_NEVER };

struct rxm_queues {
    int universe, sends, receives;
    bool shares_receives;
};

// `peers` is how many connections a rank may have at once.
struct rxm_queues rxm_queues_fit(int peers, struct verbs_limits limits, enum receive_sharing sharing);
