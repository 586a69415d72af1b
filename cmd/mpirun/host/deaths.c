#include "mpirun/host/deaths.h"

#include "base/map.h"
#include "boot/deaths.h"
#include "engine/wait_table.h"
#include "mpirun/host/arrivals.h"
#include "mpirun/host/shared.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

static struct death_log *entries;
static int descriptor;

int death_log_descriptor(void)
{
    if (!entries)
        entries = shared_memory_new(sizeof *entries, &descriptor);
    return descriptor;
}

static bool add(process_id process)
{
    static struct map logged;
    if (map_put(&logged, process, &logged))
        return false;
    death_log_descriptor();
    if (entries->count == DEATHS_MAX)
        die("%d processes have died, which is the limit", DEATHS_MAX);
    entries->entries[entries->count] = process;
    entries->count++;
    return true;
}

// False if the log already has all of these deaths.
static bool death_log_add(const char *data, size_t bytes)
{
    bool is_new = false;
    for (size_t at = 0; at + sizeof(process_id) <= bytes; at += sizeof(process_id)) {
        process_id process;
        memcpy(&process, data + at, sizeof process);
        is_new |= add(process);
    }
    return is_new;
}

// Only ranks with no unread note are told. A rank that has one will wake anyway, and the socket of a rank
// that is computing would fill up.
void deaths_take(const struct tree_packet *deaths)
{
    bool is_new = death_log_add(deaths->data, deaths->bytes);
    for (const struct rank *rank = host.ranks; is_new && rank < host.ranks + host.rank_count; rank++) {
        int unread = 0;
        if (rank->client && rank->in_use && ioctl(rank->client->socket, SIOCOUTQ, &unread) == 0 && !unread)
            rank_tell(rank, &(struct note){.kind = NOTE_DEATHS});
    }
}

// The barrier is passed before mpirun is told, since mpirun expects no arrival from a host whose ranks are
// all dead.
static void announce(const struct rank *rank, int number)
{
    process_id process = process_in_job(rank_job_id(rank), number);
    struct tree_packet packet = {PACKET_DEATHS, .rank = number, .data = (char *)&process,
                                 .bytes = sizeof process};
    deaths_take(&packet);
    arrivals_pass_if_full();
    host_send(packet);
}

// The survivors no longer count the packets to and from the rank, so the census must not either.
void deaths_announce(const struct rank *rank)
{
    arrivals_lose(rank);
    announce(rank, rank->number);
    memset(wait_entry(rank), 0, offsetof(struct wait_entry, crash));
}

void deaths_announce_finish(const struct rank *rank)
{
    static uint32_t finishing_job;
    if (finishing_job != rank_job_id(rank))
        announce(rank, JOB_FINISHES);
    finishing_job = rank_job_id(rank);
}
