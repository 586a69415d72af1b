// The detector of silence against a model of TCP's retransmissions, for every length of outage.
#include "net/silence.h"
#include "base/clock.h"
#include "base/settings.h"

#include <assert.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

// In milliseconds.
enum { STEP = 200, CHECK = 1000, TIMEOUT = 600000, OLD_KERNELS_GAP = 120000, RTO_MAX_OPTION = 44 };

static struct kernel {
    bool is_old;
    int64_t now, last_ack, longest_gap;
    int retransmits, user_timeout;
} kernel;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int clock_gettime(UNUSED clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){1 + kernel.now / 1000, kernel.now % 1000 * MILLISECOND};
    return 0;
}

int getsockopt(UNUSED int socket, UNUSED int level, UNUSED int option, void *value, UNUSED socklen_t *bytes)
{
    *(struct tcp_info *)value =
        (struct tcp_info){.tcpi_retransmits = (uint8_t)kernel.retransmits,
                          .tcpi_last_ack_recv = (uint32_t)(kernel.now - kernel.last_ack),
                          .tcpi_last_data_recv = (uint32_t)kernel.now};
    return 0;
}

int setsockopt(UNUSED int socket, int level, int option, const void *value, UNUSED socklen_t bytes)
{
    if (level == IPPROTO_TCP && option == RTO_MAX_OPTION && !kernel.is_old)
        kernel.longest_gap = *(const int *)value;
    if (level == IPPROTO_TCP && option == TCP_USER_TIMEOUT)
        kernel.user_timeout = *(const int *)value;
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// A packet is lost at time 0. Gives the time of each event, or 0.
static void play(bool is_old, int64_t outage, int64_t times[SILENCE_LOST + 1])
{
    struct silence silence = {0};
    kernel = (struct kernel){.is_old = is_old, .longest_gap = OLD_KERNELS_GAP};
    silence_prepare(0);
    for (int64_t gap = STEP, retry = STEP; kernel.now < 2L * TIMEOUT && !times[SILENCE_LOST];
         kernel.now += STEP) {
        if (kernel.now == retry && retry >= outage) {
            kernel.last_ack = retry;
            kernel.retransmits = 0;
        } else if (kernel.now == retry) {
            kernel.retransmits++;
            gap = smaller(2 * gap, kernel.longest_gap);
            retry += gap;
        }
        assert(!kernel.user_timeout || kernel.now < kernel.user_timeout);
        if (kernel.now % CHECK == 0)
            times[silence_check(&silence, 0)] = kernel.now;
    }
}

int main(void)
{
    settings.silence_timeout = TIMEOUT / 1000;
    for (int is_old = 0; is_old < 2; is_old++) {
        int64_t slack = (is_old ? OLD_KERNELS_GAP : 3000) + 3 * CHECK;
        for (int64_t outage = 0; outage < TIMEOUT + 2 * OLD_KERNELS_GAP; outage += 1400) {
            int64_t times[SILENCE_LOST + 1] = {0};
            play(is_old, outage, times);
            int64_t warned = times[SILENCE_WARNING], over = times[SILENCE_OVER], lost = times[SILENCE_LOST];
            assert(warned ? warned >= 25000 && warned <= 27000 : outage < 27000);
            if (lost)
                assert(outage > TIMEOUT && lost <= TIMEOUT + slack && !over);
            else
                assert(outage <= TIMEOUT + slack && over <= outage + slack && !over == !warned &&
                       !kernel.user_timeout);
        }
    }
    return 0;
}
