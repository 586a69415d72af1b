#include "transport/deaths.h"

#include "base/settings.h"
#include "boot/deaths.h"
#include "transport/shm/deaths.h"

int deaths_handled;

// The launcher's census leaves a dead rank out, so no packet to or from it may count.
static void lose(struct peer *peer)
{
    status failure = death_error(peer->process);
    peer_fail(peer, failure);
    peer->failure = failure;
    peer->traffic->packets_sent -= peer->sent.packets;
    peer->traffic->packets_received -= peer->packets_received;
    peer->sent.packets = peer->packets_received = 0;
}

void peers_handle_deaths(int count)
{
    while (deaths_handled < count) {
        process_id process = deaths_at(deaths_handled++);
        each_worker(worker, workers_in_use) {
            struct peer *peer = map_get(&worker->endpoint->peers, process);
            if (peer)
                lose(peer);
            shm_handle_death(worker->endpoint, process);
        }
    }
}

void peer_fail_if_dead(struct peer *peer)
{
    if (deaths_include(deaths_handled, peer->process))
        lose(peer);
}

status peer_judge_loss(const struct peer *peer, status failure)
{
    bool is_dead = settings.fault_tolerance && status_code(failure) == MPI_ERR_PROC_ABORTED &&
                   deaths_await_verdict(peer->process);
    return is_dead ? death_error(peer->process) : failure;
}
