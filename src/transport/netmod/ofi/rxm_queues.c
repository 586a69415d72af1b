#include "transport/netmod/ofi/rxm_queues.h"

enum {
    // What rxm asks for by default. It takes 16 MB on mlx5.
    COMPLETIONS_MAX = 256 << 10,
    // Each connection's own receive buffers take 2 MB.
    PEERS_WITH_OWN_RECEIVES_MAX = 64,
    // A connection returns credit when half of its receives are used, and keeps one send back for that.
    DEPTH_MIN = 8,
};

static int depth_for(int entries, int queues)
{
    return (int)larger(DEPTH_MIN, smaller(entries / queues, RXM_USUAL_DEPTH));
}

struct rxm_queues rxm_queues_fit(int peers, struct verbs_limits limits, enum receive_sharing sharing)
{
    int entries = (int)smaller(limits.completions, COMPLETIONS_MAX);
    bool are_many = peers > smaller(PEERS_WITH_OWN_RECEIVES_MAX, entries / (2 * RXM_USUAL_DEPTH));
    if (sharing == SHARING_IF_NEEDED ? !are_many || limits.some_cannot_share : sharing == SHARING_NEVER) {
        int depth = depth_for(entries, 2 * peers);
        return (struct rxm_queues){(int)smaller(peers, entries / (2 * depth)), depth, depth, false};
    }
    int receives = (int)smaller(smaller(RXM_USUAL_SHARED_RECEIVES, limits.shared_receives), entries / 4);
    int sends = depth_for(entries - receives, peers);
    return (struct rxm_queues){(int)smaller(peers, (entries - receives) / sends), sends, receives, true};
}
