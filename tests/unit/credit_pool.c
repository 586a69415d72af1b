// However many ranks ask a receiver for credit, what it has promised stays within its pool.
#include "p2p/credit_pool.h"

#include "base/memory.h"

#include <assert.h>

enum { SENDERS = 100000, MESSAGE = 60000 };

static struct matcher matcher;
static struct channel *channels;

static bool drop(UNUSED struct peer *peer, UNUSED enum packet_kind kind, UNUSED const void *header,
                 UNUSED size_t header_bytes, UNUSED const void *data, UNUSED size_t bytes)
{
    return true;
}

static void start_channels(void)
{
    static const struct transport transport = {.send_now = drop};
    static int32_t host_of[SENDERS + 1] = {1};
    static struct peer peers[SENDERS];
    job = (struct job){.size = SENDERS + 1, .host = 1, .local_size = 1, .host_of = host_of};
    flow_control_init(&matcher.flow);
    channels = allocate_zeroed(SENDERS, sizeof *channels);
    for (int i = 0; i < SENDERS; i++) {
        peers[i] = (struct peer){.transport = &transport, .process = process_in_job(0, i + 1)};
        list_init(&peers[i].outbox);
        channels[i] =
            (struct channel){&peers[i], &matcher, .base_window = credit_base_window(peers[i].process)};
    }
}

static void a_burst_of_requests_gets_no_more_than_the_pool(void)
{
    int64_t without_asking = 0, granted = 0;
    for (struct channel *channel = channels; channel < channels + SENDERS; channel++) {
        without_asking += 2 * channel->base_window;
        channel->lacking = MESSAGE;
        if (credit_can_promise(channel))
            granted += credit_promise(channel);
    }
    assert(without_asking <= CREDIT_POOL && granted <= CREDIT_POOL && granted > CREDIT_POOL / 2);
}

static void busy_senders_get_whole_windows_once_idle_ones_have_given_theirs_back(void)
{
    for (struct channel *channel = channels; channel < channels + SENDERS; channel++) {
        assert(channel->is_recalled == (channel->promised > 0));
        credit_take_back(channel);
        channel->lacking = 0;
    }
    int64_t window = 0;
    for (int request = 0; request < 100; request++)
        window = credit_promise(&channels[SENDERS - 1 - request % 8]);
    assert(window == CREDIT_WINDOW && matcher.flow.promised == (int64_t)CREDIT_WINDOW * 2 * 8);
}

int main(void)
{
    start_channels();
    a_burst_of_requests_gets_no_more_than_the_pool();
    busy_senders_get_whole_windows_once_idle_ones_have_given_theirs_back();
    return 0;
}
