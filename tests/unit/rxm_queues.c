// rxm's queues fit every adapter in every job.
#include "transport/netmod/ofi/rxm_queues.h"

#include <assert.h>

static const struct verbs_limits soft_roce = {32767, 16384, false}, mlx5 = {4194303, 32767, false},
                                 without_sharing = {1048575, INT32_MAX, true}, tiny = {400, 63, false};

// As rxm_ep_msg_cq_open reckons.
static int64_t completions_of(struct rxm_queues queues)
{
    return (int64_t)queues.receives * (queues.shares_receives ? 1 : queues.universe) +
           (int64_t)queues.sends * queues.universe;
}

static void check_every_job(struct verbs_limits limits, enum receive_sharing sharing, int peers_covered)
{
    for (int peers = 1; peers <= 100000; peers++) {
        struct rxm_queues queues = rxm_queues_fit(peers, limits, sharing);
        assert(completions_of(queues) <= limits.completions);
        assert(queues.universe > 0 && queues.sends >= 8 && queues.receives >= 8);
        assert(peers > peers_covered || queues.universe == peers);
        assert(!queues.shares_receives ||
               (queues.receives <= limits.shared_receives && sharing != SHARING_NEVER));
        assert(queues.shares_receives || sharing != SHARING_ALWAYS);
    }
}

int main(void)
{
    for (enum receive_sharing sharing = SHARING_IF_NEEDED; sharing <= SHARING_NEVER; sharing++) {
        check_every_job(soft_roce, sharing, 2000);
        check_every_job(mlx5, sharing, 16000);
        check_every_job(without_sharing, sharing, 16000);
        check_every_job(tiny, sharing, 25);
    }

    // A small job keeps rxm's own sizes, and a large one does not hold 2 MB for each peer.
    struct rxm_queues small = rxm_queues_fit(64, mlx5, SHARING_IF_NEEDED);
    assert(small.sends == 128 && small.receives == 128 && !small.shares_receives);
    assert(rxm_queues_fit(1000, mlx5, SHARING_IF_NEEDED).shares_receives);
    assert(!rxm_queues_fit(1000, without_sharing, SHARING_IF_NEEDED).shares_receives);
    return 0;
}
