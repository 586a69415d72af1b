#include "mpirun/job/survivors.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/deaths.h"
#include "boot/protocol.h"
#include "mpirun/job/barrier.h"
#include "mpirun/job/children.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/output.h"
#include "mpirun/job/spawned.h"
#include "mpirun/job/watch.h"
#include "mpirun/tree/receipts.h"
#include "mpirun/tree/tree.h"

#include <string.h>
#include <unistd.h>

enum { NO_INFORMANT = -1 };

static struct {
    uint32_t id;
    int size, survivors;
    struct launch_rank *ranks;
    bool *is_dead;
    int *survivors_on; // by host
} own_job;

static struct {
    process_id *entries;
    int count;
    struct map known;
} history;

// The exit status of the last rank that was lost. It becomes the job's if a survivor fails because of that
// loss.
static int loss_status;

void survivors_start(const struct launch *launch, int host_count)
{
    if (!settings.fault_tolerance)
        return;
    own_job.id = launch->facts.job_id;
    own_job.size = own_job.survivors = launch->facts.rank_count;
    own_job.ranks = duplicate(launch->ranks, (size_t)own_job.size * sizeof *launch->ranks);
    own_job.is_dead = allocate_zeroed((size_t)own_job.size, sizeof(bool));
    own_job.survivors_on = allocate_zeroed((size_t)host_count, sizeof(int));
    for (int rank = 0; rank < own_job.size; rank++)
        own_job.survivors_on[own_job.ranks[rank].host]++;
}

// ---- Passing deaths on

static void tell_mpirun(int socket, int first)
{
    enum { PER_NOTE = 4096 };
    for (; first < history.count; first += PER_NOTE)
        note_send(socket, &(struct note){.kind = NOTE_DEATHS,
                                         .data = &history.entries[first],
                                         .bytes = (size_t)smaller(PER_NOTE, history.count - first) *
                                                  sizeof(process_id)});
}

void survivors_brief(int socket)
{
    tell_mpirun(socket, 0);
}

static void record(process_id process)
{
    if (map_put(&history.known, process, &history))
        return;
    history.entries = room_for_one_more(history.entries, history.count, sizeof process);
    history.entries[history.count++] = process;
}

static void pass_on_from(int first, int informant)
{
    if (first == history.count)
        return;
    tree_send(
        &(struct tree_packet){.kind = PACKET_DEATHS,
                              .host = ALL_HOSTS,
                              .data = (char *)&history.entries[first],
                              .bytes = (uint32_t)((size_t)(history.count - first) * sizeof(process_id))});
    list_each(link, &children)
        if (container_of(link, struct child, link)->socket != informant)
            tell_mpirun(container_of(link, struct child, link)->socket, first);
    if (*spawned_parent_port() && informant != STDIN_FILENO)
        tell_mpirun(STDIN_FILENO, first);
}

void survivors_spread(const void *data, size_t bytes, int informant)
{
    int first = history.count;
    for (size_t at = 0; at + sizeof(process_id) <= bytes; at += sizeof(process_id)) {
        process_id process;
        memcpy(&process, (const char *)data + at, sizeof process);
        record(process);
    }
    pass_on_from(first, informant);
}

// ---- This job's own losses

static void lose_rank(int rank)
{
    if (rank < 0 || rank >= own_job.size || own_job.is_dead[rank])
        return;
    own_job.is_dead[rank] = true;
    own_job.survivors--;
    if (--own_job.survivors_on[own_job.ranks[rank].host] == 0)
        barrier_lose_host(own_job.ranks[rank].host);
}

// Losing its last rank does not fail a spawned job, since the parent job may outlive it. In the report, lines
// after the first are a backtrace.
static void report(int exit_status, const struct tree_packet *loss)
{
    SCOPED char *text = format_string("%.*s", (int)loss->bytes, loss->data);
    int heading = (int)strcspn(text, "\n");
    loss_status = exit_status;
    if (*spawned_parent_port())
        output_say("in a spawned job: %.*s; the others go on%s", heading, text, text + heading);
    else if (own_job.survivors > 0)
        output_say("%.*s; the job goes on with %d rank%s%s", heading, text, own_job.survivors,
                   own_job.survivors > 1 ? "s" : "", text + heading);
    else
        ending_fail(exit_status, "%.*s; no rank is left%s", heading, text, text + heading);
}

// The deaths are sent before lose_rank can release a barrier.
static void lose_host(const struct tree_packet *loss)
{
    int first = history.count, ranks = 0;
    for (int rank = 0; rank < own_job.size; rank++)
        if (own_job.ranks[rank].host == loss->host)
            record(process_in_job(own_job.id, rank));
    pass_on_from(first, NO_INFORMANT);
    for (int rank = 0; rank < own_job.size; rank++) {
        if (own_job.ranks[rank].host == loss->host) {
            lose_rank(rank);
            ranks++;
        }
    }
    watch_lose_host(ranks);
    report(1, loss);
    ending_take(&(struct tree_packet){.kind = PACKET_FINISHED, .host = loss->host});
}

bool survivors_take(const struct tree_packet *packet)
{
    switch (packet->kind) {
    case PACKET_DEATHS:
        survivors_spread(packet->data, packet->bytes, NO_INFORMANT);
        lose_rank(packet->rank);
        return true;
    case PACKET_DEATH_REPORT:
        if (!ending_has_begun())
            report(packet->value, packet);
        return true;
    case PACKET_HOSTS_LOST:
        // The job can outlive a host only once the ranks have exchanged their addresses.
        if (!own_job.size || !barrier_has_addresses() || ending_has_begun())
            return false;
        if (receipts_outlive(packet))
            lose_host(packet);
        return true;
    case PACKET_PEER_LOST:
        if (!loss_status)
            return false;
        ending_fail(loss_status, "%.*s", (int)packet->bytes, packet->data);
        return true;
    default: return false;
    }
}
