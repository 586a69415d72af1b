#include "net/silence.h"

#include "base/clock.h"
#include "net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

// TCP_RTO_MAX_MS, from Linux 6.15: the longest gap between retries. Older kernels back off to 120 s.
enum { RTO_MAX_OPTION = 44, RTO_SECONDS_MOST = 120, RTO_SECONDS_IN_OUTAGE = 3 };

// The kernel allows 127 keepalive probes. The spare ones let silence_check report a loss first.
enum { KEEPALIVE_PROBES = 120, SPARE_PROBES = 6, IDLE_SECONDS = 6 };

enum { NEW_SOCKET_SECONDS = 3 };

// The kernel gives up after 15 window probes whatever the options, so the usual gap must be long enough for
// those to outlast the timeout. Retransmissions can be frequent, since TCP_USER_TIMEOUT lifts their limit.
static void set_retries(int socket, bool often)
{
    int timeout = (int)settings.silence_timeout;
    int usual = (int)smaller(timeout / (timeout < 100 ? 10 : 5) + 1, RTO_SECONDS_MOST);
    socket_set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, often ? 1000 * (timeout + 2 * RTO_SECONDS_MOST) : 0);
    socket_set(socket, IPPROTO_TCP, RTO_MAX_OPTION,
               1000 * (often ? (int)smaller(usual, RTO_SECONDS_IN_OUTAGE) : usual));
}

void silence_prepare(int socket)
{
    int timeout = (int)settings.silence_timeout, interval = timeout / KEEPALIVE_PROBES + 1;
    socket_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    socket_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, (int)smaller(timeout / 4 + 1, IDLE_SECONDS));
    socket_set(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    socket_set(socket, IPPROTO_TCP, TCP_KEEPCNT, timeout / interval + SPARE_PROBES);
    set_retries(socket, false);
}

static enum silence_event end_silence(struct silence *silence, int socket)
{
    bool warned = silence->warned;
    if (silence->retries_often)
        set_retries(socket, false);
    *silence = (struct silence){0};
    return warned ? SILENCE_OVER : SILENCE_NO_CHANGE;
}

enum silence_event silence_check(struct silence *silence, int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    int tries = info.tcpi_retransmits + info.tcpi_probes;
    int64_t now = clock_now(),
            quiet = smaller(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
    // The kernel's times are coarse, and its count of tries wraps, so neither is enough alone.
    if (silence->since ? quiet < now - silence->since + (tries ? 0 : SECOND) : tries == 0)
        return end_silence(silence, socket);
    // The silence may have begun while this process was stopped, so backdate it. Keepalives limit a healthy
    // connection's quiet time to IDLE_SECONDS, except while the peer's window is closed.
    if (!silence->since) {
        bool window_is_closed = info.tcpi_backoff && !info.tcpi_retransmits;
        int64_t missed = window_is_closed ? 0 : larger(quiet - IDLE_SECONDS * SECOND, 0);
        *silence = (struct silence){.since = now - missed, .first_tries = tries, .tries_in_time = tries};
    }
    if (info.tcpi_retransmits && !silence->retries_often) {
        silence->retries_often = true;
        set_retries(socket, true);
    }

    // Retries may be two minutes apart, so time alone cannot tell whether the outage is over. The host is
    // lost only when a retry that was sent after the timeout has gone unanswered until the next check.
    if (silence->retried_late)
        return SILENCE_LOST;
    if (now - silence->since < settings.silence_timeout * SECOND)
        silence->tries_in_time = tries;
    silence->retried_late = tries != silence->tries_in_time;
    if (silence->warned || tries == silence->first_tries ||
        now - silence->since < SILENCE_WARNING_SECONDS * SECOND ||
        settings.silence_timeout <= SILENCE_WARNING_SECONDS)
        return SILENCE_NO_CHANGE;
    silence->warned = true;
    return SILENCE_WARNING;
}

bool silence_calls_for_new_socket(const struct silence *silence)
{
    return silence->since && clock_now() - silence->since >= NEW_SOCKET_SECONDS * SECOND;
}
