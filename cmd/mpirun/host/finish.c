#include "mpirun/host/finish.h"

#include "base/settings.h"
#include "mpirun/host/pmi/pmi.h"
#include "mpirun/host/profile/buffers.h"
#include "mpirun/host/streams.h"

static const double SECONDS_FOR_READER = 1, SECONDS_BETWEEN_CHECKS = 0.05;

static void report_finished(UNUSED struct trigger *trigger)
{
    host_send((struct tree_packet){.kind = PACKET_FINISHED});
}

void finish_now(void)
{
    static struct trigger profiles_sent = {.run = report_finished};
    if (host.finished)
        return;
    host.finished = true;
    pmi_close();
    if (host.ending)
        process_sweep();
    streams_close();
    profile_buffers_close(&profiles_sent);
}

static void stop_waiting_for_stragglers(struct trigger *trigger)
{
    // The streams may be open only because the reader of mpirun's output is slow.
    if (host_is_held_back()) {
        trigger_after(trigger, SECONDS_FOR_READER);
        return;
    }
    for (int i = 0; i < host.rank_count; i++)
        streams_drain(&host.ranks[i]);
    if (streams_are_open())
        host_report(
            PACKET_WARNING, false,
            "what the ranks on %s left running has held their output for %g s (the setting kill_delay); "
            "it is not waited for, and can write no more",
            host.name, settings.kill_delay);
    finish_now();
}

// A program whose script has died may still be saving its work. mpirun decides when its time is up.
static void finish_when_all_have_exited(struct trigger *trigger)
{
    if (!host.finished && (streams_are_open() || process_signal_orphans(0)))
        trigger_after(trigger, SECONDS_BETWEEN_CHECKS);
    else
        finish_now();
}

void finish_if_done(void)
{
    static struct trigger deadline = {.run = stop_waiting_for_stragglers};
    if (host.running || host.finished)
        return;
    if (host.failed || host.ending) {
        deadline.run = finish_when_all_have_exited;
        deadline.run(&deadline);
    } else if (!streams_are_open()) {
        finish_now();
    } else if (!deadline.event) {
        trigger_after(&deadline, settings.kill_delay);
    }
}
