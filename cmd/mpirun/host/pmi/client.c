#include "mpirun/host/pmi/client.h"

#include "base/memory.h"
#include "boot/foreign.h"
#include "mpirun/host/descendants.h"
#include "mpirun/host/failures.h"
#include "mpirun/host/programs.h"
#include "mpirun/host/streams.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <jansson.h>

struct pmi_client *pmi_client_new(int socket, void (*readable)(struct bufferevent *stream, void *client))
{
    struct pmi_client *client = allocate_zeroed(1, sizeof *client);
    list_init(&client->waiting);
    client->stream = bufferevent_socket_new(events, socket, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(client->stream, readable, NULL, pmi_client_on_hangup, client);
    bufferevent_enable(client->stream, EV_READ);
    return client;
}

void pmi_client_close(struct pmi_client *client)
{
    struct rank *rank = client->rank;
    if (rank && rank->in_use && rank->programs == client->program)
        failures_lose_program(rank, client->process);
    if (client->server)
        bufferevent_free(client->server);
    bufferevent_free(client->stream);
    list_remove(&client->waiting);
    json_decref(client->request);
    free(client);
}

void pmi_client_on_hangup(UNUSED struct bufferevent *stream, short what, void *client)
{
    if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR))
        pmi_client_close(client);
}

static bool is_free(const struct rank *rank)
{
    if (rank->exited)
        host_report(PACKET_FAILURE, 1, BACKGROUND_PROGRAM, rank->number, host.name);
    else if (rank->in_use && !rank->vanished.event)
        host_report(PACKET_FAILURE, 1,
                    "rank %d on %s started a second MPI program, on its own MPI, before the first had called "
                    "MPI_Finalize",
                    rank->number, host.name);
    return !rank->exited && !rank->in_use && !rank->reported;
}

bool pmi_client_join(struct pmi_client *client, int number, const char *protocol)
{
    struct rank *rank = host_rank(number);
    if (!rank || !is_free(rank)) {
        pmi_client_close(client);
        return false;
    }
    pid_t program = descendants_find(rank->process.id, process_has_mpi);
    rank->program = client->process = program ? program : rank->process.id;
    rank->in_use = rank->uses_pmi = true;
    programs_count(rank, client->process, protocol);
    programs_require_all(rank);
    client->rank = rank;
    client->program = rank->programs;
    return true;
}

void pmi_rank_finalize(struct rank *rank)
{
    rank->in_use = rank->uses_pmi = false;
}

void pmi_rank_abort(struct rank *rank, int code)
{
    rank->reported = true;
    streams_drain(rank);
    host_report(PACKET_FAILURE, code & 0xff,
                "rank %d on %s: its own MPI aborted the job with code %d, for MPI_Abort or a fatal error",
                rank->number, host.name, code);
}

void pmi_rank_refuse(struct rank *rank, const char *request)
{
    rank->reported = true;
    host_report(PACKET_FAILURE, 1,
                "rank %d on %s: its own MPI asked for something that mpirun does not serve: %.40s. Use "
                "Dunlin's library, or that MPI's launcher",
                rank->number, host.name, request);
}

const char *pmi_job_name(void)
{
    static char name[32];
    snprintf(name, sizeof name, OWN_NAMESPACE_PREFIX "%08x", host.launch.facts.job_id);
    return name;
}
